package deploy

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/deploy/rollout"
	"github.com/weft/weft/server/internal/store"
)

// stallPause is the time between two attempts at a lock or a write that has failed.
const stallPause = 250 * time.Millisecond

// runner takes one rollout to its end. The service's mutex changing guards its fields.
type runner struct {
	*Service
	app  string
	lock *lock // nil until a resumed rollout has one
	// abort ends the action under way, unless that is part of the way back.
	abort context.CancelFunc
}

// launch needs changing.
func (s *Service) launch(app string, held *lock) {
	r := &runner{Service: s, app: app, lock: held, abort: func() {}}
	s.runners[app] = r
	s.running.Go(r.run)
}

func (r *runner) run() {
	var done rollout.Action
	var results []rollout.Result
	for r.life.Err() == nil {
		ctx, action, err := r.advance(done, results)
		if err != nil {
			waits.Sleep(r.life, stallPause)
			continue
		}
		if action.Verb == rollout.End {
			return
		}
		done, results = action, r.carryOut(ctx, action)
	}
}

// advance records what has been done, together with the decision on what comes next.
func (r *runner) advance(done rollout.Action, results []rollout.Result) (_ context.Context, _ rollout.Action, err error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	defer func() { r.noteStall(err) }()
	r.abort()
	v := r.view.Load()
	next, was := v.Clone(), v.Apps[r.app].Rollout
	if r.lock == nil || r.lock.held.Err() != nil {
		// Central services hold the state directory alone, so the earlier owner was theirs, and is dead.
		_ = r.central.Owner(was.Owner, "").End() // its lease may be over
		if r.lock != nil {
			r.lock.release()
		}
		if r.lock, err = r.tryLock(r.app); err != nil {
			return nil, done, err
		}
	}
	if was.Owner != r.lock.id {
		next.Resume(r.app, r.lock.id)
	}
	now := time.Now()
	next.Record(r.app, done, results, now)
	last := next.Apps[r.app].Rollout
	action := next.Next(r.app, rollout.World{Now: now, Live: r.instances(), Known: r.known.names(), Policy: v.policy})
	if action.Verb == rollout.End {
		return nil, action, r.end(next, last, action.Endings)
	}
	if err := r.commit(next, r.lock, nil); err != nil {
		return nil, action, err
	}
	ctx, cancel := context.WithCancel(r.lock.held)
	r.abort = cancel
	return ctx, action, nil
}

func (r *runner) end(next *rollout.State, ended *rollout.Rollout, endings map[string]catalog.Progress) error {
	ending := endings[ended.Request]
	headline, _, _ := strings.Cut(ending.Result, "\n") // the rest is a worker's stderr
	err := r.commit(next, r.lock, func(tx *store.Tx) error {
		if ending.Failed {
			entry := store.AuditEntry{Who: ended.Sender, Action: auditAction(catalog.Request{Kind: ended.Action}), Target: r.app, Detail: "rolled back", Failure: headline}
			if ended.Action == catalog.Configure {
				entry.Action = "config"
			}
			if err := tx.Audit(entry); err != nil {
				return err
			}
		}
		return putEndings(tx, next.Version, endings)
	})
	if err != nil {
		return err
	}
	r.lock.release()
	delete(r.runners, r.app)
	r.announce()
	r.tidySoon()
	if ending.Failed {
		r.undone.Add(1)
		r.options.Logger.Warn("rollout undone", "app", r.app, "action", ended.Action, "by", ended.Sender, "reason", headline)
	} else {
		r.done.Add(1)
		r.options.Logger.Info("rollout done", "app", r.app, "action", ended.Action, "by", ended.Sender, "result", headline)
	}
	return nil
}

// noteStall tells followers and the log that the rollout cannot go on, or that it can again.
func (r *runner) noteStall(err error) {
	if errors.Is(err, store.ErrFenced) && r.lock != nil {
		r.lock.end()
	}
	if err == nil {
		r.stalls.Delete(r.app)
	} else if _, known := r.stalls.Swap(r.app, "the change is held up, and goes on when it can: "+err.Error()); !known && r.life.Err() == nil {
		r.options.Logger.Error("a rollout is held up", "app", r.app, "error", err)
		r.show(r.view.Load().State)
	}
}

// interrupt stores a rollback's effect on the running rollout. It needs changing.
func (r *runner) interrupt(next *rollout.State, reception catalog.Reception, audit func(*store.Tx) error) (catalog.Reception, error) {
	if r.lock == nil {
		return catalog.Reception{WaitFor: "the rollout to be resumed"}, nil
	}
	aborted := next.Apps[r.app].Rollout.Failure != r.view.Load().Apps[r.app].Rollout.Failure
	if err := r.commit(next, r.lock, audit); err != nil {
		return catalog.Reception{}, err
	}
	if aborted {
		r.abort()
	}
	return reception, nil
}
