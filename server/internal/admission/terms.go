package admission

import (
	"fmt"
	"slices"
	"strings"
)

// Priority orders the requests of one queue. The highest runs first, and the lowest is shed first.
type Priority int8

// The priorities.
const (
	Low Priority = iota - 1
	Normal
	High
)

var priorityNames = []string{"low", "normal", "high"}

func (p Priority) String() string {
	if p < Low || p > High {
		return fmt.Sprint(int(p))
	}
	return priorityNames[p-Low]
}

// MarshalText implements encoding.TextMarshaler.
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Priority) UnmarshalText(text []byte) error {
	i := slices.Index(priorityNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%.40q is not a priority; choose low, normal or high", text)
	}
	*p = Low + Priority(i)
	return nil
}

// Hold is where an operator has stopped a queue.
type Hold string

// The holds.
const (
	NotHeld    Hold = ""
	AtEntrance Hold = "entrance" // refuses new requests, and finishes those that wait
	AtExit     Hold = "exit"     // accepts new requests, and runs none
	AtBoth     Hold = "both"
)

func (h Hold) entrance() bool { return h == AtEntrance || h == AtBoth }
func (h Hold) exit() bool     { return h == AtExit || h == AtBoth }

// Check refuses a hold that is none of the four.
func (h Hold) Check() error {
	if h != NotHeld && !h.entrance() && !h.exit() {
		return fmt.Errorf("a queue cannot be held at %.40q; choose entrance, exit or both", string(h))
	}
	return nil
}

// Refusal is why a request does not run. The zero value is none.
type Refusal uint8

// The refusals.
const (
	Admitted Refusal = iota
	Full
	Expired
	Shed
	Held
	Tripped
	refusals
)

func (r Refusal) String() string {
	return [...]string{
		Full:    "the queue is full",
		Expired: "no worker had a free slot in time",
		Shed:    "the queue is overloaded",
		Held:    "the queue is held",
		Tripped: "the queue has tripped after repeated timeouts",
	}[r]
}

// Event is a change in a queue's health.
type Event string

// The events. Each trouble has one for its end.
const (
	EventOverloaded Event = "overloaded"
	EventRelieved   Event = "relieved"
	EventTripped    Event = "tripped"
	EventRestored   Event = "restored"
	EventStalled    Event = "stalled"
	EventDraining   Event = "draining"
)
