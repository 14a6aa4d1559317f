package soak

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weft/weft/client"
)

// outcomes counts a work's operations, or a kind of event.
type outcomes struct{ right, excused, failed atomic.Int64 }

// connect returns the system's applications as targets, and what closes their clients.
func (s *system) connect(ctx context.Context) (targets []*target, disconnect func(), err error) {
	shared := target{system: s, lockHeld: new(atomic.Int32), lockToken: new(atomic.Uint64)}
	token, err := s.Token()
	if err != nil {
		return nil, nil, err
	}
	if shared.pool, err = client.NewPool([]string{s.CallAddress().String()}, client.PoolOptions{Token: token, MaxSilence: patience}); err != nil {
		return nil, nil, err
	}
	shared.central, err = client.Dial(ctx, s.CentralAddress().String(), client.WithToken(token), client.WithPatience(patience))
	if err != nil {
		return nil, nil, errors.Join(err, shared.pool.Close())
	}
	for _, app := range []string{steadyApp, changingApp} {
		t := shared
		// An idle connection is closed here before an ICM that drains would close it.
		t.app, t.web = app, &http.Transport{MaxIdleConnsPerHost: len(mix), IdleConnTimeout: 3 * time.Second}
		targets = append(targets, &t)
	}
	return targets, func() {
		// The system ends next.
		_ = shared.pool.Close()
		_ = shared.central.Close()
	}, nil
}

// excusable is false for an operation that hung, since one that takes so long always meets a kill.
func excusable(err error, took time.Duration) bool {
	return !errors.Is(err, errWrong) && took < patience/2
}

// drive does a second's operations in a row, which costs less CPU than waking for each. It makes up for no stall.
func (r *run) drive(ctx context.Context, t *target, w work, counts *outcomes) {
	next, turn := w.begin(t), 0
	every(ctx, time.Second, func() {
		for range w.perSecond * r.intensity {
			harms, began := t.harms[t.app].Load(), time.Now()
			patient, cancel := context.WithTimeout(ctx, patience)
			err := next(patient, turn)
			cancel()
			switch turn++; {
			case ctx.Err() != nil:
				return
			case err == nil:
				counts.right.Add(1)
			case excusable(err, time.Since(began)) && (harms%2 == 1 || t.harms[t.app].Load() != harms):
				counts.excused.Add(1)
			default:
				counts.failed.Add(1)
				r.fail(fmt.Errorf("%s, %s, %s: %w", t.name, t.app, w.name, err))
			}
		}
	})
}
