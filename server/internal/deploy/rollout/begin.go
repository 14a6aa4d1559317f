package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

// Order is a request, and what central services know about it.
type Order struct {
	catalog.Request
	By  string // the name of a token
	Now time.Time
	// Known are the instances that are members, or have been lately.
	Known []string
	// Binary is the one with the request's digest, if the sender has a right to it.
	Binary *catalog.Binary
}

// errNeedsUpload stops the planning of a deploy that is in order but for its binary.
var errNeedsUpload = errors.New("the binary is not stored")

// draft is a rollout while it is being planned.
type draft struct {
	Order
	state *State
	app   *App
	*Rollout
	target Target
}

// Begin starts a rollout, or has the running one undone. Unless it reports a change, the caller discards s.
func (s *State) Begin(o Order) (_ catalog.Reception, changed bool, err error) {
	if err := checkRequest(o.Request); err != nil {
		return catalog.Reception{}, false, err
	}
	if !s.interrupt(o) {
		reception, err := s.start(o)
		return reception, reception.Progress != nil && !reception.Progress.Ended, err
	}
	app := s.Apps[o.App]
	if slices.Contains(app.Rollout.Joined, o.ID) {
		return catalog.Reception{Progress: new(app.Progress())}, true, nil
	}
	return catalog.Reception{WaitFor: app.busyWith()}, true, nil
}

func (s *State) start(o Order) (catalog.Reception, error) {
	if other := s.inTheWay(o.App); other != nil {
		return catalog.Reception{WaitFor: other.busyWith()}, nil
	}
	d := draft{Order: o, state: s, app: s.edit(o.App), Rollout: &Rollout{
		Request: o.ID, Action: o.Kind, Sender: o.By, ReadyTimeout: o.Timeout, Next: map[string]Target{}, Parts: map[string]Part{},
	}}
	d.target = d.app.Target
	unchanged, err := d.plan()
	switch {
	case errors.Is(err, errNeedsUpload):
		return catalog.Reception{NeedsUpload: true}, nil
	case err != nil:
		return catalog.Reception{}, err
	case unchanged != "":
		return catalog.Reception{Progress: &catalog.Progress{App: o.App, Release: d.target.Release, Ended: true, Unchanged: true, Result: unchanged}}, nil
	}
	if other := d.retiring(); other != nil && other.Rollout != nil {
		return catalog.Reception{WaitFor: other.busyWith()}, nil
	}
	d.Next[o.App], d.app.Rollout = d.target, d.Rollout
	if err := d.check(); err != nil {
		return catalog.Reception{}, err
	}
	return catalog.Reception{Progress: new(d.app.Progress())}, nil
}

// inTheWay returns an App whose rollout must end before one of the name begins.
func (s *State) inTheWay(name string) *App {
	isFirst := len(s.Deployed()) == 0 // and only one can become the default
	for _, other := range s.Names() {
		if r := s.Apps[other].Rollout; r != nil {
			if _, changes := r.Next[name]; changes || name == System || other == System || isFirst {
				return s.Apps[other]
			}
		}
	}
	return nil
}

func (a *App) busyWith() string {
	if a.Rollout.Action == catalog.Configure {
		return fmt.Sprintf("the change of settings of %s by %s", cmp.Or(a.Name, "the system"), a.Rollout.Sender)
	}
	return fmt.Sprintf("the %s of %s by %s", a.Rollout.Action, a.Name, a.Rollout.Sender)
}

// interrupt lets a rollback abort a running deploy or promotion, and reports whether it has changed s.
// The rollback joins the rollout if the end of that is all that it asks for.
func (s *State) interrupt(o Order) bool {
	r := s.app(o.App).Rollout
	if o.Kind != catalog.Rollback || r == nil {
		return false
	}
	aborts := r.Failure == "" && (r.Action == catalog.Deploy || r.Action == catalog.Promote)
	// Two people who roll back at once mean the same step.
	joins := o.To == 0 && (r.Action == catalog.Deploy || r.Action == catalog.Rollback) && len(r.Joined) < maxJoined
	if !aborts && !joins {
		return false
	}
	if r = s.edit(o.App).Rollout; aborts {
		s.fail(r, o.Now, fmt.Sprintf("the %s was aborted by %s", r.Action, o.By))
	}
	if joins {
		r.Joined = append(slices.Clip(r.Joined), o.ID)
	}
	return true
}

// plan works out the target, or says why there is nothing to do.
func (d *draft) plan() (unchanged string, err error) {
	t, name := &d.target, d.App
	hasTraces := d.Kind == catalog.Undeploy && len(d.app.Releases) > 0
	if t.Release == 0 && d.Kind != catalog.Deploy && name != System && !hasTraces {
		return "", d.state.Unknown(name)
	}
	switch d.Kind {
	case catalog.Deploy:
		return d.planDeploy()
	case catalog.Rollback:
		return d.planRollback()
	case catalog.Promote:
		if t.Canary == 0 {
			return "", fmt.Errorf("%s has no canary; deploy one with weft deploy --canary PERCENT", name)
		}
		d.Release, d.Watch = t.Canary, true
		d.makeCurrent(t.Canary)
	case catalog.Start:
		d.Release, d.Watch, t.Stopped, t.Retired = t.Release, true, false, false
	case catalog.Stop:
		t.Stopped, t.Retired = true, false
	case catalog.Undeploy:
		*t = Target{SoleOf: t.SoleOf}
	case catalog.Configure:
		if t.Settings, err = edited(t.Settings, d.Set, d.Unset); err == nil && slices.Equal(t.Settings, d.app.Target.Settings) {
			return "the stored settings are so already", nil
		}
		d.Watch = true
	}
	return "", err
}

// Unknown is the error for a name that no deployed application has.
func (s *State) Unknown(name string) error {
	return errors.New(nearmatch.Unknown("application", name, s.Deployed()) + "; weft apps lists them")
}

// makeCurrent ends the canary, and remembers the current release unless a rollback to it would change nothing.
func (d *draft) makeCurrent(number int) {
	t := &d.target
	if t.Release != 0 && !same(d.app.Release(t.Release).Release, d.app.Release(number).Release) {
		t.Earlier = append(slices.Clip(t.Earlier), t.Release)
	}
	t.Release, t.Canary, t.CanaryPercent = number, 0, 0
}

func same(a, b catalog.Release) bool {
	return a.Binary.Digest == b.Binary.Digest && slices.Equal(a.Args, b.Args) && maps.Equal(a.Env, b.Env)
}

// bringIn has a release fetched, its step run and its workers watched.
func (d *draft) bringIn(number int) {
	binary := d.app.Release(number).Binary
	d.Release, d.Fetch, d.Watch = number, true, true
	d.NeedsStep = binary.HasStep && !slices.Contains(d.app.Stepped, binary.Digest)
}

func (d *draft) planRollback() (unchanged string, err error) {
	t := &d.target
	to := cmp.Or(d.To, t.Previous())
	switch {
	case t.Canary != 0 && (d.To == 0 || d.To == t.Release):
		d.Release, t.Canary, t.CanaryPercent = t.Release, 0, 0
		return "", nil
	case to == 0:
		return "", fmt.Errorf("%s has no release before %d to go back to; weft releases %[1]s lists them, and --to picks one", d.App, t.Release)
	case to == t.Release:
		return fmt.Sprintf("%s has release %d already", d.App, to), nil
	case d.app.Release(to).Number == 0:
		return "", fmt.Errorf("%s has no release %d; weft releases %[1]s lists those that are kept", d.App, to)
	}
	if i := slices.Index(t.Earlier, to); i >= 0 {
		t.Release, t.Earlier, t.Canary, t.CanaryPercent = to, t.Earlier[:i], 0, 0
	} else {
		d.makeCurrent(to)
	}
	d.bringIn(to)
	return "", nil
}

// edited returns settings in order, with those of the database changed. To unset a table is to unset all its keys.
func edited(settings, set, unset []config.Setting) ([]config.Setting, error) {
	settings = slices.Clone(settings)
	for i, gone := range slices.Concat(unset, set) {
		before := len(settings)
		settings = slices.DeleteFunc(settings, func(s config.Setting) bool {
			return s.Source == config.FromDatabase && s.Scope == gone.Scope && (Under(s.Key, gone.Key) || i >= len(unset) && gone.Excludes(s))
		})
		if i < len(unset) && len(settings) == before && len(set) == 0 {
			gone.Source = config.FromDatabase
			return nil, fmt.Errorf("%s is not stored in the %s; weft config get shows where its value comes from", gone.Key, gone.Origin())
		}
	}
	for i, s := range set {
		if slices.ContainsFunc(set[:i], func(earlier config.Setting) bool { return earlier.Scope == s.Scope && earlier.Key == s.Key }) {
			return nil, fmt.Errorf("%s is set twice", s.Key)
		}
		s.Source = config.FromDatabase
		settings = append(settings, s)
	}
	return inOrder(settings), nil
}

// Under reports whether a key is a table's, or is that table.
func Under(key, table string) bool {
	return key == table || len(key) > len(table) && key[:len(table)+1] == table+"."
}

func inOrder(settings []config.Setting) []config.Setting {
	slices.SortFunc(settings, func(a, b config.Setting) int {
		return cmp.Or(cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Source, b.Source))
	})
	return settings
}
