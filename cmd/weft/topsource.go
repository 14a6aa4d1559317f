package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

const (
	// topPatience is how long a reading that is taken only once waits for central services.
	topPatience = 2 * time.Second
	// topStale is for how long an answer stands in for a later one. Central services wait 3 s for a hung instance.
	topStale = 4 * time.Second
	// topTimeout ends a question, so that it is asked again.
	topTimeout = 10 * time.Second
	topWaiters = 5
)

// feed asks one question again and again, in the background, so that a hung process delays only its own figures.
type feed[T any] struct {
	who string
	ask func(context.Context) (T, error)

	asked, silentSince time.Time
	done               chan struct{} // nil unless a question is open
	coming, latest     *answered[T]
}

type answered[T any] struct {
	value T
	err   error
}

func (f *feed[T]) start(ctx context.Context) {
	if f.done != nil || f.ask == nil {
		return
	}
	done, coming := make(chan struct{}), new(answered[T])
	f.done, f.coming, f.asked = done, coming, time.Now()
	f.silentSince = cmp.Or(f.silentSince, f.asked)
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(ctx, topTimeout)
		defer cancel()
		if coming.value, coming.err = f.ask(ctx); coming.err != nil && ctx.Err() != nil {
			coming.err = context.DeadlineExceeded
		}
	}()
}

// take waits until the open question is patience old.
func (f *feed[T]) take(patience time.Duration) (none T, _ error) {
	if f.ask == nil {
		return none, nil
	}
	select {
	case <-f.done:
	case <-time.After(time.Until(f.asked.Add(patience))):
	}
	select {
	case <-f.done:
		if f.done = nil; !errors.Is(f.coming.err, context.DeadlineExceeded) {
			f.latest, f.silentSince = f.coming, time.Time{}
		}
	default:
	}
	if silence := time.Since(f.silentSince); f.latest == nil || !f.silentSince.IsZero() && silence >= topStale {
		return none, fmt.Errorf("no answer from %s for %v", f.who, silence.Round(time.Second))
	}
	return f.latest.value, f.latest.err
}

// topReading is the system at one moment.
type topReading struct {
	at        time.Time
	snapshots []*server.Snapshot
	locks     *lockReading
	problems  []string
}

type lockReading struct {
	at      time.Time
	stats   client.Stats
	waiting []client.Row
}

// topSource reads the directory's own instance from its controller, and all else through central services.
type topSource struct {
	flags  *oversightFlags
	own    feed[*server.Snapshot]
	others feed[[]server.Overseen]
	locks  feed[*lockReading]

	dialling sync.Mutex
	central  *client.Client
}

// openTopSource fails if the first reading has nothing to show.
func openTopSource(ctx context.Context, flags *oversightFlags) (*topSource, topReading, error) {
	s := &topSource{flags: flags}
	own, err := s.findOwn(ctx)
	if err != nil {
		return nil, topReading{}, err
	}
	s.locks = feed[*lockReading]{who: "central services", ask: s.readLocks}
	if own == "" || flags.only == "" {
		s.others = feed[[]server.Overseen]{who: "central services", ask: func(ctx context.Context) ([]server.Overseen, error) {
			c, err := s.dial(ctx)
			if err != nil {
				return nil, err
			}
			return server.Remote{Central: c.Central()}.Oversee(ctx, server.Oversight{Action: server.ActionSnapshot, Instance: flags.only, Except: own})
		}}
	}
	if own == "" {
		s.others.start(ctx)
		if _, err := s.others.take(topTimeout); err != nil {
			s.close()
			return nil, topReading{}, err
		}
	}
	return s, s.read(ctx, topPatience), nil
}

// findOwn returns the name of the directory's instance, if that is to be shown.
func (s *topSource) findOwn(ctx context.Context) (string, error) {
	if address, err := s.flags.remote(); err != nil || address != "" {
		return "", err
	}
	local, err := s.flags.instance()
	if err != nil {
		return "", err
	}
	switch snapshot, err := local.Snapshot(ctx); {
	case errors.Is(err, server.ErrNoInstance):
		return "", nil
	case err != nil || cmp.Or(s.flags.only, snapshot.Instance) != snapshot.Instance:
		return "", err
	default:
		s.own = feed[*server.Snapshot]{who: "the controller", ask: local.Snapshot}
		return snapshot.Instance, nil
	}
}

func (s *topSource) dial(ctx context.Context) (_ *client.Client, err error) {
	s.dialling.Lock()
	defer s.dialling.Unlock()
	if s.central == nil {
		s.central, err = s.flags.dial(ctx, protocol.MayRead, client.WithLabel("weft top"))
	}
	return s.central, err
}

func (s *topSource) readLocks(ctx context.Context) (*lockReading, error) {
	c, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	stats, err := c.Stats(ctx)
	if err != nil {
		return nil, err
	}
	reading := &lockReading{at: time.Now(), stats: stats}
	if stats.Waiters > 0 {
		for row, err := range c.Waiters(ctx, client.Filter{}) {
			if err != nil || len(reading.waiting) == topWaiters {
				return reading, err
			}
			reading.waiting = append(reading.waiting, row)
		}
	}
	return reading, nil
}

// read waits for central services for as long as patience, unless there is nothing to show without them.
func (s *topSource) read(ctx context.Context, patience time.Duration) topReading {
	r := topReading{at: time.Now()}
	note := func(err error) {
		if err != nil && !slices.Contains(r.problems, err.Error()) {
			r.problems = append(r.problems, err.Error())
		}
	}
	s.own.start(ctx)
	s.others.start(ctx)
	s.locks.start(ctx)
	own, err := s.own.take(5 * patience)
	if note(err); own != nil {
		r.snapshots = append(r.snapshots, own)
	}
	if s.own.ask == nil {
		patience *= 5
	}
	others, othersErr := s.others.take(patience)
	for _, answer := range others {
		if note(server.Failures([]server.Overseen{answer})); answer.Snapshot != nil {
			r.snapshots = append(r.snapshots, answer.Snapshot)
		}
	}
	r.locks, err = s.locks.take(patience)
	note(cmp.Or(othersErr, err))
	slices.SortFunc(r.snapshots, func(a, b *server.Snapshot) int { return cmp.Compare(a.Instance, b.Instance) })
	return r
}

// close does not wait for central services that hang. They end the lease by themselves.
func (s *topSource) close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.dialling.Lock()
		defer s.dialling.Unlock()
		if s.central != nil {
			s.central.Close()
		}
	}()
	select {
	case <-closed:
	case <-time.After(200 * time.Millisecond):
	}
}
