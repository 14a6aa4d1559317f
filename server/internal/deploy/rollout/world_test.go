package rollout

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

// failer is what *testing.T and *rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// system is central services and instances without I/O. A binary's digest says how it behaves:
// "exits" never serves, "crashes" fails during probation, "step" has a one-time step and "badstep" one that fails.
type system struct {
	failer
	state     *State
	now       time.Time
	policy    config.Deploy
	instances map[string]*instance
	requests  int
	pending   map[string]Action // by application: decided, and not yet carried out
	endings   map[string]catalog.Progress
	steps     map[string]int // successes, by application and digest
}

type instance struct {
	up      bool
	aside   bool   // it has a binary of its own
	skips   string // why it starts no worker
	since   time.Time
	serving map[string]catalog.Application
	heard   catalog.Description
}

func newSystem(t failer, instances ...string) *system {
	s := &system{failer: t, state: &State{}, now: time.Unix(1e9, 0).UTC(), policy: config.Default().Deploy, instances: map[string]*instance{},
		pending: map[string]Action{}, endings: map[string]catalog.Progress{}, steps: map[string]int{}}
	for _, name := range instances {
		s.join(name)
	}
	return s
}

func is(binary catalog.Binary, trait string) bool {
	return slices.Contains(strings.Split(string(binary.Digest), "-"), trait)
}

func (s *system) join(name string) {
	s.now = s.now.Add(time.Millisecond)
	s.instances[name] = &instance{up: true, since: s.now}
	s.instances[name].follow(s.state.DescribeStart(name))
}

// catchUp is what an instance does after a push.
func (s *system) catchUp(name string) { s.instances[name].follow(s.describe(name)) }

func (i *instance) follow(d catalog.Description) {
	i.serving = map[string]catalog.Application{}
	for _, app := range d.Applications {
		i.serving[app.Name] = app
	}
}

// describe checks what must hold for every description.
func (s *system) describe(name string) catalog.Description {
	s.Helper()
	d, i := s.state.Describe(name), s.instances[name]
	if d.Version < i.heard.Version || d.Version == i.heard.Version && d.Version > 0 && text(d) != text(i.heard) {
		s.Fatalf("%s had %s, and now has %s", name, text(i.heard), text(d))
	}
	i.heard = d
	defaults := 0
	for _, app := range d.Applications {
		for _, release := range []*catalog.Release{&app.Release, app.Canary} {
			if release != nil && (release.Number == 0 || release.Binary.HasStep && s.steps[app.Name+string(release.Binary.Digest)] == 0) {
				s.Fatalf("%s is to run a release that is pruned, or whose step has not run: %s", name, text(app))
			}
		}
		if app.Default {
			defaults++
		}
	}
	if defaults > 1 {
		s.Fatalf("%d applications are the default: %s", defaults, text(d))
	}
	return d
}

func text[T any](value T) string { return string(testenv.Must(json.Marshal(value))) }

// change checks that the state before stays as it is, since others read it.
func (s *system) change(work func(*State) (keep bool)) {
	s.Helper()
	before, next := text(s.state), s.state.Clone()
	keep := work(next)
	if after := text(s.state); after != before {
		s.Fatalf("a change has written to the earlier state:\n%s\n%s", before, after)
	}
	if keep {
		s.state = next
	}
}

func (s *system) begin(r catalog.Request) (id string, reception catalog.Reception, err error) {
	s.requests++
	r.ID = fmt.Sprint("request", s.requests)
	binary := catalog.Binary{Digest: r.Deployment.Digest}
	binary.HasStep = is(binary, "step") || is(binary, "badstep")
	s.change(func(next *State) (changed bool) {
		reception, changed, err = next.Begin(Order{Request: r, By: "tester", Now: s.now, Binary: &binary, Known: slices.Sorted(maps.Keys(s.instances))})
		return changed
	})
	return r.ID, reception, err
}

// advance carries out the pending action, and has the next one decided.
func (s *system) advance(app string) {
	done := s.pending[app]
	results := s.carryOut(app, done)
	s.change(func(next *State) bool {
		next.Record(app, done, results, s.now)
		w := World{Now: s.now, Policy: s.policy, Known: slices.Sorted(maps.Keys(s.instances))}
		for _, name := range w.Known {
			if i := s.instances[name]; i.up {
				w.Live = append(w.Live, Instance{Name: name, Since: i.since})
			}
		}
		s.pending[app] = next.Next(app, w)
		return true
	})
	if action := s.pending[app]; action.Verb == End {
		maps.Copy(s.endings, action.Endings)
		delete(s.pending, app)
	}
}

func (s *system) carryOut(app string, action Action) (results []Result) {
	s.now = s.now.Add(action.Pause + time.Millisecond)
	for _, name := range action.Instances {
		result, i := Result{Instance: name}, s.instances[name]
		switch {
		case !i.up:
			result.Lost = true
		case action.Verb == Step && is(action.Step.Application.Release.Binary, "badstep"):
			result.Failure = "no such table"
		case action.Verb == Step:
			s.steps[app+string(action.Step.Application.Release.Binary.Digest)]++
		case action.Verb == Check:
			result.Running = i.report()
		case action.Verb == Apply && (i.aside || i.skips != ""):
			result.Aside, result.Skipped = i.aside, i.skips
		case action.Verb == Apply:
			if action.Survey {
				result.Running = i.report()
			}
			result.Failure = i.apply(s.describe(name), app)
		}
		results = append(results, result)
	}
	return results
}

func newest(app catalog.Application) catalog.Release {
	if app.Canary != nil {
		return *app.Canary
	}
	return app.Release
}

func (i *instance) apply(d catalog.Description, awaited string) (failure string) {
	serving := map[string]catalog.Application{}
	for _, app := range d.Applications {
		if app.Name == awaited && !app.Stopped && is(newest(app).Binary, "exits") {
			return "exit status 1\n  panic"
		}
		serving[app.Name] = app
	}
	i.serving = serving
	return ""
}

func (i *instance) report() (rows []catalog.Running) {
	for name, app := range i.serving {
		if row := (catalog.Running{App: name, Release: newest(app).Number}); !app.Stopped && is(newest(app).Binary, "crashes") {
			row.Failures, row.Problem = 1, "signal: killed"
			rows = append(rows, row)
		}
	}
	return rows
}

// crash keeps only what was stored.
func (s *system) crash() {
	stored := &State{}
	if err := json.Unmarshal([]byte(text(s.state)), stored); err != nil {
		s.Fatalf("%v", err)
	}
	s.state = stored.Clone()
	clear(s.pending)
	for _, name := range s.running() {
		s.state.Resume(name, "successor")
	}
}

func (s *system) running() []string {
	return slices.DeleteFunc(s.state.Names(), func(name string) bool { return s.state.Apps[name].Rollout == nil })
}

func (s *system) finish() {
	s.Helper()
	for turns := 0; len(s.running()) > 0; turns++ {
		if turns > 1000 {
			s.Fatalf("a rollout does not end: %s", text(s.state))
		}
		s.advance(s.running()[0])
	}
}

// run returns how a request has ended, or why it was refused.
func (s *system) run(r catalog.Request) string {
	s.Helper()
	id, reception, err := s.begin(r)
	switch {
	case err != nil:
		return "refused: " + err.Error()
	case reception.Progress == nil:
		return "waits for " + reception.WaitFor
	case reception.Progress.Ended:
		return reception.Progress.Result
	}
	s.finish()
	return s.told(id)
}

func (s *system) told(request string) string {
	var lines []string
	for _, event := range s.endings[request].Events {
		lines = append(lines, event.Text)
	}
	return strings.Join(append(lines, s.endings[request].Result), "\n")
}

func (s *system) expect(r catalog.Request, parts ...string) {
	s.Helper()
	got := s.run(r)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			s.Fatalf("%s %s: %q is missing from:\n%s", r.Kind, r.App, part, got)
		}
	}
}

func deploy(app string, digest catalog.Digest) catalog.Request {
	return catalog.Request{Kind: catalog.Deploy, App: app, Deployment: catalog.Deployment{Digest: digest, Create: true}}
}

func canary(app string, digest catalog.Digest, percent int) catalog.Request {
	r := deploy(app, digest)
	r.Deployment.CanaryPercent = percent
	return r
}

func give(app string, digest catalog.Digest, args ...string) catalog.Request {
	r := deploy(app, digest)
	r.Deployment.Args, r.Deployment.Offline = args, &catalog.Offline{Giver: "up", Sole: true}
	return r
}

func order(kind catalog.Kind, app string) catalog.Request {
	return catalog.Request{Kind: kind, App: app}
}

func rollbackTo(app string, release int) catalog.Request {
	return catalog.Request{Kind: catalog.Rollback, App: app, To: release}
}

func set(app, instance, key string, words ...string) catalog.Request {
	setting := testenv.Must(config.NewSetting(config.Scope{App: app, Instance: instance}, key, words...))
	return catalog.Request{Kind: catalog.Configure, App: app, Set: []config.Setting{setting}}
}
