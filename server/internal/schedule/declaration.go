package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/routing"
)

// The limits of declarations.
const (
	MaxQueues   = 256 // of one application
	MaxParallel = 1 << 16
	maxLength   = 1 << 23
	maxRules    = 4096 // of each kind, in one queue
	maxDuration = 30 * 24 * time.Hour
)

// The defaults of a queue. The first two are those of http.queue_length and http.queue_timeout.
const (
	// DefaultLength holds a request from each of 10,000 connections while a worker restarts.
	DefaultLength     = 16384
	DefaultWait       = 30 * time.Second
	defaultProbeEvery = 5 * time.Second
	defaultStallAfter = 10 * time.Second
)

// Rule is a route, a function or a caller, and its priority. As text it is "/checkout high", or "/checkout" for normal.
type Rule struct {
	Name     string
	Priority admission.Priority
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rule) UnmarshalText(text []byte) error {
	switch words := strings.Fields(string(text)); len(words) {
	case 1:
		if *r = (Rule{Name: words[0]}); r.readsAsPriority() {
			return fmt.Errorf(`the priority %[1]s stands alone; put it in one pair of quotes with what it is for, like "/reports %[1]s"`, r.Name)
		}
		return nil
	case 2:
		r.Name = words[0]
		return r.Priority.UnmarshalText([]byte(words[1]))
	}
	return fmt.Errorf(`%.100q is not a name with an optional priority, like "/reports" or "/checkout high"`, text)
}

// MarshalText implements encoding.TextMarshaler.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r Rule) String() string {
	if r.Priority == admission.Normal && !r.readsAsPriority() {
		return r.Name
	}
	return r.Name + " " + r.Priority.String()
}

func (r Rule) readsAsPriority() bool {
	return new(admission.Priority).UnmarshalText([]byte(r.Name)) == nil
}

func (r Rule) route() (route routing.Route, err error) {
	err = route.UnmarshalText([]byte(r.Name))
	return route, err
}

// asRoute describes a checked route, the same however it was written.
func (r Rule) asRoute() string {
	route, _ := r.route()
	return "the route " + route.String()
}

func (r Rule) asFunction() string { return "the function " + r.Name }

// Declaration is what an application's code or configuration says of a queue. Nil says nothing.
// Workers send it to controllers of other versions: only add to it.
type Declaration struct {
	// Name is empty, or the application's, for the queue that takes what no other does.
	Name       string         `json:"name"`
	Parallel   *int           `json:"parallel,omitzero"`
	Length     *int           `json:"length,omitzero"`
	Wait       *time.Duration `json:"wait,omitzero"`
	Timeout    *time.Duration `json:"timeout,omitzero"`
	TripAfter  *int           `json:"trip_after,omitzero"`
	ProbeEvery *time.Duration `json:"probe_every,omitzero"`
	StallAfter *time.Duration `json:"stall_after,omitzero"`
	Routes     []Rule         `json:"routes,omitzero"`
	Functions  []Rule         `json:"functions,omitzero"`
	Callers    []Rule         `json:"callers,omitzero"`
	// Created is how many slot values the worker has, if the queue has any. It offers no more slots than that.
	Created int `json:"created,omitzero"`
}

// over returns d with what it leaves unsaid taken from base.
func (d Declaration) over(base Declaration) Declaration {
	rules := func(own, other []Rule) []Rule {
		if own == nil {
			return other
		}
		return own
	}
	return Declaration{
		Name: d.Name, Parallel: cmp.Or(d.Parallel, base.Parallel), Length: cmp.Or(d.Length, base.Length), Wait: cmp.Or(d.Wait, base.Wait),
		Timeout: cmp.Or(d.Timeout, base.Timeout), TripAfter: cmp.Or(d.TripAfter, base.TripAfter),
		ProbeEvery: cmp.Or(d.ProbeEvery, base.ProbeEvery), StallAfter: cmp.Or(d.StallAfter, base.StallAfter),
		Routes: rules(d.Routes, base.Routes), Functions: rules(d.Functions, base.Functions), Callers: rules(d.Callers, base.Callers),
		Created: cmp.Or(d.Created, base.Created),
	}
}

// Check refuses a bad value. Its error begins with the value's key, such as "parallel".
func (d Declaration) Check() error {
	return cmp.Or(
		within("parallel", d.Parallel, 1, MaxParallel),
		within("length", d.Length, 0, maxLength),
		within("wait", d.Wait, time.Millisecond, maxDuration),
		within("timeout", d.Timeout, 0, maxDuration),
		within("trip_after", d.TripAfter, 0, maxLength),
		within("probe_every", d.ProbeEvery, time.Millisecond, maxDuration),
		within("stall_after", d.StallAfter, time.Millisecond, maxDuration),
		checkRules("routes", d.Routes, func(r Rule) error { _, err := r.route(); return err }),
		checkRules("functions", d.Functions, func(r Rule) error { return protocol.CheckName("function", r.Name) }),
		checkRules("callers", d.Callers, func(r Rule) error { return protocol.CheckName("token", r.Name) }),
	)
}

func within[T cmp.Ordered](key string, value *T, least, most T) error {
	if value != nil && (*value < least || *value > most) {
		return fmt.Errorf("%s is %v; choose from %v to %v", key, *value, least, most)
	}
	return nil
}

func checkRules(key string, rules []Rule, check func(Rule) error) error {
	if len(rules) > maxRules {
		return fmt.Errorf("%s has %d entries; the limit is %d", key, len(rules), maxRules)
	}
	for _, rule := range rules {
		if err := cmp.Or(check(rule), new(admission.Priority).UnmarshalText([]byte(rule.Priority.String()))); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// CheckAll refuses bad values in the queues of one application, and a name, route or function with two meanings.
func CheckAll(app string, queues []Declaration) error {
	if len(queues) > MaxQueues {
		return fmt.Errorf("%d queues are too many; the limit is %d", len(queues), MaxQueues)
	}
	declared, owners := map[string]bool{}, map[string]string{}
	for _, d := range queues {
		name := cmp.Or(d.Name, app)
		if err := protocol.CheckPlainName("a queue", name); err != nil {
			return err
		}
		if err := d.Check(); err != nil {
			return fmt.Errorf("the queue %s: %w", name, err)
		}
		if declared[name] {
			return fmt.Errorf("the queue %s is declared twice", name)
		}
		declared[name] = true
		for _, work := range d.work() {
			if owner, taken := owners[work]; taken {
				return fmt.Errorf("%s is in the queue %s and again in the queue %s; give it one", work, owner, name)
			}
			owners[work] = name
		}
	}
	return nil
}

// work describes the routes and functions of a checked declaration.
func (d Declaration) work() (work []string) {
	for _, rule := range d.Routes {
		work = append(work, rule.asRoute())
	}
	for _, rule := range d.Functions {
		work = append(work, rule.asFunction())
	}
	slices.Sort(work)
	return work
}

// Merge returns an application's queues: its own, and those in its code with the configuration laid over them.
// A route or function that the configuration places leaves the queue that the code gave it.
// Settings alone, with no work, make no queue.
func Merge(app string, code, configured []Declaration) []Declaration {
	placed := map[string]bool{}
	for _, d := range configured {
		for _, work := range d.work() {
			placed[work] = true
		}
	}
	unplaced := func(rules []Rule, describe func(Rule) string) []Rule {
		return slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return placed[describe(r)] })
	}
	merged := []Declaration{{Name: app}}
	for n, d := range slices.Concat(code, configured) {
		inCode := n < len(code)
		if d.Name = cmp.Or(d.Name, app); inCode && len(placed) > 0 {
			d.Routes, d.Functions = unplaced(d.Routes, Rule.asRoute), unplaced(d.Functions, Rule.asFunction)
		}
		if i := slices.IndexFunc(merged, func(other Declaration) bool { return other.Name == d.Name }); i >= 0 {
			merged[i] = d.over(merged[i])
		} else if inCode || len(d.Routes)+len(d.Functions) > 0 {
			merged = append(merged, d)
		}
	}
	return merged
}

// Unmatched describes each configured queue and function that the code lacks. They are no error,
// since they may be meant for another release, but more often they are misspelt.
func Unmatched(app string, code, configured []Declaration, functions []string) (problems []string) {
	var names []string
	for _, d := range Merge(app, code, configured) {
		names = append(names, d.Name)
	}
	for _, d := range configured {
		if !slices.Contains(names, d.Name) {
			problems = append(problems, fmt.Sprintf("app.queues.%s has no effect: %s; routes or functions would declare it", d.Name, nearmatch.Unknown("queue", d.Name, names)))
		}
		for _, rule := range d.Functions {
			if !slices.Contains(functions, rule.Name) {
				problems = append(problems, fmt.Sprintf("app.queues.%s.functions: %s", d.Name, nearmatch.Unknown("function", rule.Name, functions)))
			}
		}
	}
	return problems
}

// CheckShared compares what Merge returned for two applications.
func CheckShared(app string, queues []Declaration, otherApp string, others []Declaration) error {
	for _, d := range queues {
		for _, other := range others {
			if d.Name == other.Name && !sameMeaning(d, other) {
				return fmt.Errorf("the queue %s means one thing in %s and another in %s; rename one, or give both the same functions", d.Name, otherApp, app)
			}
		}
	}
	return nil
}

// sameMeaning lets one have more functions than the other, or neither could ever be deployed with a new one.
func sameMeaning(a, b Declaration) bool {
	if len(a.Functions) > len(b.Functions) {
		a, b = b, a
	}
	if len(a.Functions) == 0 {
		return slices.Equal(a.work(), b.work())
	}
	return !slices.ContainsFunc(a.Functions, func(rule Rule) bool {
		return !slices.ContainsFunc(b.Functions, func(other Rule) bool { return other.Name == rule.Name })
	})
}
