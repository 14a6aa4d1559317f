package daemon

import (
	"context"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/dispatch"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

// Run serves until ctx ends. A system that has never had a daemon is left alone until it is asked for one.
func (s *Service) Run(ctx context.Context) {
	defer close(s.stopped)
	defer s.setFailure(errStopped)
	if empty, _ := s.database.isEmpty(ctx); empty { // loading reports an error
		select {
		case <-s.wake:
		case <-ctx.Done():
		}
	}
	if !s.persist(ctx, func() error { return s.load(ctx) }) {
		return
	}
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for r := new(round); ; {
		select {
		case <-s.wake:
		case <-alarm.C:
		case <-ctx.Done():
			return
		}
		s.gathering.Wait(s.wake)
		if s.seal(r); !s.finish(ctx, r) {
			return
		}
		if r.due == 0 {
			alarm.Stop()
		} else {
			alarm.Reset(time.Duration(min(r.due-now(), protocol.DaemonTime(0).Add(longestSleep))) * time.Microsecond)
		}
	}
}

// persist tries until it succeeds, and has requests refused meanwhile. It reports false if ctx ends first.
func (s *Service) persist(ctx context.Context, attempt func() error) bool {
	for failed := false; ctx.Err() == nil; failed = true {
		err := attempt()
		if err == nil {
			if failed {
				s.options.Logger.Info("daemons go on")
				s.setFailure(nil)
			}
			return true
		}
		if s.setFailure(err); !failed && ctx.Err() == nil {
			s.options.Logger.Error("daemons stand still", "error", err)
		}
		waits.Sleep(ctx, retryPause)
	}
	return false
}

func (s *Service) setFailure(err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.failure = err
	s.changed.Broadcast()
}

func (s *Service) load(ctx context.Context) (err error) {
	began := time.Now()
	if s.database.fence.Token == 0 {
		if s.database.fence.Token, err = s.options.Locks.NewToken(ctx); err != nil {
			return err
		}
	}
	l, err := s.database.load(ctx)
	if err != nil {
		return err
	}
	if s.options.LeastLog != 0 {
		l.LeastLog = s.options.LeastLog
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.dispatcher = dispatch.New(l, world{s.options.Locks, s}, s.options.Limits, now())
	s.changed.Broadcast()
	if count := s.dispatcher.Daemons(); count > 0 {
		s.options.Logger.Info("daemons loaded", "daemons", count, "took", time.Since(began).Round(time.Millisecond))
	}
	return nil
}

// round is one batch on its way, and memory for the next.
type round struct {
	batch       *ledger.Batch
	commitLocks func() error
	outlets     []outlet
	due         protocol.DaemonTime
	spare       []byte
}

func (s *Service) seal(r *round) {
	s.topics.unpack()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	x := s.dispatcher
	if x.Now = now(); !s.topics.publish(x) {
		s.signal()
	}
	r.batch, r.commitLocks, r.due = x.Seal(r.spare), s.options.Locks.Seal(), x.Due()
	s.gathering.Seal()
	r.outlets, s.heldBack, s.heldBytes = s.heldBack, r.outlets[:0], 0
	for _, o := range r.outlets {
		o.seal()
	}
	s.changed.Broadcast()
}

func (s *Service) finish(ctx context.Context, r *round) bool {
	if r.commitLocks != nil && r.commitLocks() != nil { // which stops central services
		return false
	}
	// A write or a commit would show as well that the answers are not stale.
	if confirm := s.options.Confirm; confirm != nil && r.batch == nil && r.commitLocks == nil && len(r.outlets) > 0 && confirm() != nil {
		return false
	}
	if r.batch != nil {
		began := time.Now()
		if !s.persist(ctx, func() error { return s.database.write(ctx, r.batch) }) {
			return false
		}
		s.gathering.Stored(time.Since(began))
		r.spare, r.batch = reusable(r.batch.Records), nil
	}
	for _, o := range r.outlets {
		o.release(len(r.outlets) <= fewOutlets)
	}
	clear(r.outlets)
	return true
}

func reusable(buffer []byte) []byte {
	if cap(buffer) > largestKept {
		return nil
	}
	return buffer[:0]
}
