package servicegraph

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/guard"
)

var must = testenv.Check

// rig has services with one-letter names, and notes what happens to them.
type rig struct {
	mu       sync.Mutex
	events   []string
	services []Service
}

// declare takes a name, the names that it needs, and a final "!" for a core service.
func declare(specs ...string) *rig {
	r := new(rig)
	for _, spec := range specs {
		spec, core := strings.CutSuffix(spec, "!")
		name := spec[:1]
		service := Service{
			Name: name, Key: Key{name}, Core: core, StartTimeout: time.Minute, StopTimeout: time.Second,
			Start: func(context.Context) (Value, error) { r.note("+" + name); return name, nil },
			Stop:  func(context.Context, Value) error { r.note("-" + name); return nil },
		}
		for _, needed := range spec[1:] {
			service.Needs = append(service.Needs, Key{string(needed)})
		}
		r.services = append(r.services, service)
	}
	return r
}

func (r *rig) note(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

func (r *rig) set() *Set {
	return testenv.Must(New(r.services, Observer{
		Trouble:    func(err error) { r.note("(" + guard.Summary(err) + ")") },
		CoreFailed: func(err error) { r.note("[" + guard.Summary(err) + "]") },
	}))
}

func (r *rig) expect(t *testing.T, want string) {
	t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.events, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	r.events = nil
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for want, specs := range map[string][]string{
		"in a cycle: b -> c -> d -> b": {"ab", "bec", "cd", "db", "e"},
		"in a cycle: a -> a":           {"aa"},
		"the service b needs":          {"ab", "bz"},
		"two services are named a":     {"a", "a"},
	} {
		_, err := New(declare(specs...).services, Observer{})
		expectError(t, err, want)
	}
	_, err := New([]Service{{Name: "a", Key: KeyOf[fmt.Stringer]()}, {Name: "b", Key: KeyOf[fmt.Stringer]()}}, Observer{})
	expectError(t, err, "a and b both provide fmt.Stringer")
}

func TestOrders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := declare("cb", "ba", "a", "ed!", "d")
		s := r.set()
		must(t, s.Start(t.Context(), []string{"c", "d", "unknown"}))
		r.expect(t, "+a +b +d +e")
		must(t, s.Obey(Order{Service: "c"}))
		must(t, s.Obey(Order{Service: "a", Stop: true}))
		must(t, s.Obey(Order{Service: "a", Stop: true}))
		r.expect(t, "+c -c -b -a")
		expectError(t, s.Obey(Order{Service: "b"}), "b is waiting: it needs a")
		expectError(t, s.Obey(Order{Service: "d", Stop: true}), "core service")
		expectError(t, s.Obey(Order{Service: "z"}), `"z"`)
		must(t, s.Obey(Order{Service: "c", Stop: true}))
		must(t, s.Obey(Order{Service: "a"}))
		r.expect(t, "+a +b")
		s.Close()
		r.expect(t, "-e -d -b -a")
		expectError(t, s.Obey(Order{Service: "a"}), "stopping")
	})
}

func TestFailedStart(t *testing.T) {
	for want, start := range map[string]func(context.Context) (Value, error){
		"broken":                       func(context.Context) (Value, error) { return nil, errors.New("broken") },
		"panic: boom":                  func(context.Context) (Value, error) { panic("boom") },
		"it ended its goroutine":       func(context.Context) (Value, error) { runtime.Goexit(); return nil, nil },
		"it did not start within 1m0s": func(ctx context.Context) (Value, error) { <-ctx.Done(); return nil, ctx.Err() },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := declare("a", "b", "cb", "d")
			r.services[1].Start = start
			s := r.set()
			must(t, s.Start(t.Context(), nil))
			r.expect(t, "+a (the service b did not start: "+want+") +d")
			_, err := s.Find(t.Context(), Key{"b"})
			expectError(t, err, "not available: b has failed: "+want)
			s.Close()
			r.expect(t, "-d -a")

			r.services[2].Core = true
			s = r.set()
			expectError(t, s.Start(t.Context(), nil), "the service b did not start: "+want)
			s.Close()
			r.expect(t, "+a -a")
		})
	}
}

func TestLateStartIsStoppedBeforeTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, release := declare("a"), make(chan struct{})
		start := r.services[0].Start
		r.services[0].Start = func(ctx context.Context) (Value, error) { <-release; return start(ctx) }
		s := r.set()
		defer s.Close()
		must(t, s.Start(t.Context(), nil))
		r.expect(t, "(the service a did not start: it did not start within 1m0s)")
		expectError(t, s.Obey(Order{Service: "a"}), "has not returned yet")
		r.expect(t, "(the service a did not start: its last start or stop has not returned yet)")
		close(release)
		must(t, s.Obey(Order{Service: "a"}))
		r.expect(t, "+a -a +a")
	})
}

func TestBadStopsDoNotHoldUpOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, release := declare("a", "b", "c", "d"), make(chan struct{})
		defer close(release)
		r.services[1].Stop = func(context.Context, Value) error { <-release; return nil }
		r.services[2].Stop = func(context.Context, Value) error { panic("boom") }
		r.services[3].Run = func(context.Context, Value) error { <-release; return nil }
		r.services[3].Stop = nil
		s := r.set()
		must(t, s.Start(t.Context(), nil))
		s.Close()
		r.expect(t, "+a +b +c +d (the service d did not stop cleanly: it did not stop within 1s) (the service c did not stop cleanly: panic: boom) "+
			"(the service b did not stop cleanly: it did not stop within 1s) -a")
	})
}

func TestLaterFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := declare("a", "ba", "c!", "dc")
		failures := map[Value]chan error{"a": make(chan error), "c": make(chan error)}
		run := func(ctx context.Context, name Value) error {
			select {
			case err := <-failures[name]:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		r.services[0].Run, r.services[2].Run = run, run
		s := r.set()
		must(t, s.Start(t.Context(), nil))
		failures["a"] <- errors.New("broken")
		r.expect(t, "+a +b +c +d (the service a failed: broken) -b -a")
		if rows := s.List(); rows[0].State != Failed || rows[0].Reason != "broken" || rows[1].State != Waiting {
			t.Errorf("got %+v", rows)
		}
		must(t, s.Obey(Order{Service: "a"}))
		failures["c"] <- errors.New("broken")
		r.expect(t, "+a +b [the core service c failed: broken]")
		s.Close()
		r.expect(t, "-d -c -b -a")
	})
}

func TestStartFindsOnlyWhatItNeeds(t *testing.T) {
	r := declare("a", "b!")
	s := r.set()
	defer s.Close()
	s.order[1].Start = func(ctx context.Context) (Value, error) { return s.Find(ctx, Key{"a"}) }
	expectError(t, s.Start(t.Context(), nil), "not among its Needs")
}

func TestAServiceRunsOnlyWhileAllThatItNeedsDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const names = "abcdef"
		needs, held := map[string]string{}, map[string]bool{}
		var specs []string
		for i, name := range strings.Split(names, "") {
			for _, earlier := range names[:i] {
				if rapid.Bool().Draw(t, "edge") {
					needs[name] += string(earlier)
				}
			}
			specs = append(specs, name+needs[name])
		}
		r := declare(rapid.Permutation(specs).Draw(t, "declared")...)
		s := r.set()
		if err := s.Start(t.Context(), nil); err != nil {
			t.Fatal(err)
		}
		runs := func(name rune) bool {
			_, err := s.Find(t.Context(), Key{string(name)})
			return err == nil
		}
		for range 10 {
			order := Order{Service: rapid.SampledFrom(strings.Split(names, "")).Draw(t, "service"), Stop: rapid.Bool().Draw(t, "stop")}
			held[order.Service], _ = order.Stop, s.Obey(order)
			for _, name := range names {
				if want := !held[string(name)] && !strings.ContainsFunc(needs[string(name)], func(n rune) bool { return !runs(n) }); runs(name) != want {
					t.Fatalf("%c runs: %t", name, !want)
				}
			}
		}
		s.Close()
		var running []string
		for _, event := range r.events {
			if i := slices.Index(running, event[1:]); (i < 0) != (event[0] == '+') {
				t.Fatalf("%s comes twice in %v", event, r.events)
			} else if i < 0 {
				running = append(running, event[1:])
			} else {
				running = slices.Delete(running, i, i+1)
			}
			for _, name := range running {
				if strings.ContainsFunc(needs[name], func(n rune) bool { return !slices.Contains(running, string(n)) }) {
					t.Fatalf("%s lacks what it needs after %s in %v", name, event, r.events)
				}
			}
		}
		if len(running) > 0 {
			t.Fatalf("%v were not stopped", running)
		}
	})
}
