package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/catalog"
)

// Rollout is a change on its way to the instances. Its JSON is a stored format.
type Rollout struct {
	Request string       `json:"request"`
	Joined  []string     `json:"joined,omitzero"` // the rollbacks that end with it
	Action  catalog.Kind `json:"action"`
	Sender  string       `json:"sender"`
	Giver   string       `json:"giver,omitzero"`
	// Owner holds its lock. The caller sets it.
	Owner string `json:"owner,omitzero"`

	// Next replaces the targets of these applications.
	Next         map[string]Target `json:"next"`
	Release      int               `json:"release,omitzero"`
	IsNew        bool              `json:"is_new,omitzero"`    // it has made Release
	Retried      bool              `json:"retried,omitzero"`   // Release repeats a gift that has failed
	Fetch        bool              `json:"fetch,omitzero"`     // instances may not have Release
	Watch        bool              `json:"watch,omitzero"`     // it has a probation
	Instances    []string          `json:"instances,omitzero"` // app.instances, as it will be
	ReadyTimeout time.Duration     `json:"ready_timeout,omitzero"`

	NeedsStep   bool   `json:"needs_step,omitzero"`
	Stepper     string `json:"stepper,omitzero"`
	StepStarted bool   `json:"step_started,omitzero"`

	Parts    map[string]Part `json:"parts"`             // by instance
	Switched time.Time       `json:"switched,omitzero"` // when the first instance did
	// Doubt says that an instance may have failed unseen, so that only one that serves can justify a commit.
	Doubt   bool            `json:"doubt,omitzero"`
	Failure string          `json:"failure,omitzero"`
	Undone  bool            `json:"undone,omitzero"`
	Events  []catalog.Event `json:"events,omitzero"`

	checked      time.Time // when the workers were last looked at; zero after a switch
	waitingSince time.Time // for an instance
}

// Part is how far a rollout is on one instance.
type Part struct {
	Phase Phase     `json:"phase"`
	Since time.Time `json:"since"` // of the membership that Phase is about
	Tries int       `json:"tries"`
	// Reached says that the instance is described the new state.
	Reached bool `json:"reached,omitzero"`
	// Troubled are the applications whose workers were failing before.
	Troubled []string `json:"troubled,omitzero"`
}

// Phase is the last thing that happened on an instance.
type Phase string

// The phases.
const (
	joined   Phase = "joined"
	prepared Phase = "prepared"
	switched Phase = "switched"
	skipped  Phase = "skipped"
	aside    Phase = "aside" // it does not run the application
	lost     Phase = "lost"
)

// maxWarnings is how many of one instance's are stored and shown.
const maxWarnings = 4

func (r *Rollout) note(format string, args ...any) {
	r.Events = append(r.Events, catalog.Event{Text: fmt.Sprintf(format, args...)})
}

func (r *Rollout) noteOnce(text string) {
	if event := (catalog.Event{Text: text}); !slices.Contains(r.Events, event) {
		r.Events = append(r.Events, event)
	}
}

func (r *Rollout) warn(format string, args ...any) {
	r.Events = append(r.Events, catalog.Event{Text: fmt.Sprintf(format, args...), Warning: true})
}

// having returns the instances whose part meets a condition, those that are to run the application first.
func (r *Rollout) having(condition func(Part) bool) []string {
	var running, others []string
	for _, name := range slices.Sorted(maps.Keys(r.Parts)) {
		switch {
		case !condition(r.Parts[name]):
		case includes(r.Instances, name):
			running = append(running, name)
		default:
			others = append(others, name)
		}
	}
	return append(running, others...)
}

func (r *Rollout) in(phase Phase) []string {
	return r.having(func(p Part) bool { return p.Phase == phase })
}

// admit takes in the instances that have joined since the last look. One that has joined again may have started anew.
func (r *Rollout) admit(live []Instance) {
	for _, instance := range live {
		part, seen := r.Parts[instance.Name]
		if seen && (part.Since.Equal(instance.Since) || part.Tries >= maxTries) {
			continue
		}
		part.Phase, part.Since, part.Tries = prepared, instance.Since, part.Tries+1
		if r.Fetch && includes(r.Instances, instance.Name) {
			part.Phase = joined
		}
		r.Parts[instance.Name] = part
	}
}
