// Package latency says where the time of requests and calls goes. An ICM writes
// with a Recorder, into shared memory. Its controller reads with a Keeper, which
// needs no help from the ICM and outlasts it. Neither has a clock of its own.
package latency

import (
	"fmt"
	"time"
)

// Stage is a part of a request's time.
type Stage uint8

// The first six add up to Total. LockWait is a part of Handler.
const (
	Network Stage = iota
	KernelWait
	Queue
	Ring
	Handler
	WriteOut
	LockWait
	Total
	// Stages is their number.
	Stages
)

var stageNames = [Stages]string{"network", "kernel_wait", "queue", "ring", "handler", "write_out", "lock_wait", "total"}

func (s Stage) String() string { return stageNames[s] }

// MarshalText makes a Stage a key in JSON.
func (s Stage) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText is its reverse.
func (s *Stage) UnmarshalText(text []byte) error {
	for stage := range Stages {
		if stage.String() == string(text) {
			*s = stage
			return nil
		}
	}
	return fmt.Errorf("%q is not a stage; upgrade the weft binary", text)
}

// Unknown is the time of a stage that could not be measured.
const Unknown time.Duration = -1

// Split is the time of one request in each stage.
type Split [Stages]time.Duration

// Sum sets Total.
func (s *Split) Sum() {
	s[Total] = 0
	for _, took := range s[:LockWait] {
		s[Total] += max(took, 0)
	}
}

// Outcome is how a request or call ended.
type Outcome uint8

// The outcomes. Those of HTTP are the first digit of the status.
const (
	ClientLeft    Outcome = 0
	ServerError   Outcome = 5
	CallSucceeded Outcome = 6
	CallFailed    Outcome = 7
	outcomes              = 8
)

var outcomeNames = [outcomes]string{"client_left", "1xx", "2xx", "3xx", "4xx", "5xx", "call_ok", "call_failed"}

func (o Outcome) String() string { return outcomeNames[o] }

// OutcomeOf takes a status above 599 for a server's error, and 0 for a client that left before it had one.
func OutcomeOf(status int) Outcome { return min(Outcome(uint(status)/100), ServerError) }
