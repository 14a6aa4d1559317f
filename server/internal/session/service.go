// Package session is the service of users' sessions. It joins the keeper to connections, a clock and a store.
//
// Connections queue their requests. One goroutine gives the keeper all that has gathered, and has it
// commit. What arrives meanwhile goes into the next transaction, so the busier it gets, the more each holds.
package session

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/groupcommit"
	"github.com/weft/weft/server/internal/session/keeper"
)

const (
	// maxQueued is the weight of waiting requests at which connections are no longer read. It bounds a transaction.
	maxQueued = 2 << 20
	// requestWeight is what a request weighs besides its bytes.
	requestWeight = 512
)

var errStopped = protocol.Errorf(protocol.CodeUnavailable, "central services are stopping")

// Store keeps sessions. Read, Counts and Expired are called beside other methods.
type Store interface {
	keeper.Store
	Counts() (map[string]int, error)
	// Expired returns up to limit sessions that expire by a time.
	Expired(by int64, limit int) ([]keeper.Name, error)
}

// Locks is the lock table. Renew and Owners are called beside other methods.
type Locks interface {
	keeper.Locks
	// Renew keeps the locks of an application's sessions for another ten seconds at least.
	Renew(app string)
	// Owners returns an application's sessions that own locks.
	Owners(app string) ([]keeper.Name, error)
}

// Options configure a Service.
type Options struct {
	Store  Store
	Locks  Locks
	Limit  int // the sessions of one application
	Logger *slog.Logger
}

// Service keeps the sessions of a system.
type Service struct {
	options   Options
	keeper    *keeper.Keeper
	wake      chan struct{}
	used      chan struct{} // closed once apps has one
	stopped   chan struct{}
	gathering groupcommit.Gathering
	writes    atomic.Uint64

	mutex  sync.Mutex
	room   sync.Cond
	queue  []event
	weight int
	closed bool
	peers  map[protocol.LeaseID]*connection
	apps   map[string]struct{} // that have or had sessions, or a connection
}

// event is a request of a peer, or else a call.
type event struct {
	peer    *keeper.Peer
	request protocol.SessionRequest
	call    func()
}

// New returns a service that waits for Run.
func New(options Options) *Service {
	s := &Service{options: options, wake: make(chan struct{}, 1), used: make(chan struct{}), stopped: make(chan struct{}),
		peers: map[protocol.LeaseID]*connection{}, apps: map[string]struct{}{}}
	s.keeper, s.room.L = keeper.New(&watchedStore{Store: options.Store, service: s}, options.Locks, options.Limit), &s.mutex
	return s
}

// Run serves until ctx ends, or the lock table fails.
func (s *Service) Run(ctx context.Context) {
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer s.stop()
	upkeep.Go(func() { s.keepLocks(ctx) })
	upkeep.Go(func() { s.keepTidy(ctx) })
	for events := []event(nil); ; {
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
		s.gathering.Wait(s.wake)
		events = s.exchange(events)
		for i := range events {
			if e := &events[i]; e.call != nil {
				e.call()
			} else if s.keeper.Request(e.peer, &e.request); e.request.Op == protocol.SessionWrite {
				s.gathering.Answer()
			}
		}
		s.gathering.Seal()
		if clear(events); s.keeper.Commit() != nil {
			return
		}
	}
}

// exchange returns the queue, and puts spare in its place.
func (s *Service) exchange(spare []event) (queued []event) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	queued, s.queue, s.weight = s.queue, spare[:0], 0
	s.room.Broadcast()
	return queued
}

func (s *Service) stop() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.closed = true
	s.room.Broadcast()
	close(s.stopped)
}

func (s *Service) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// later has the keeper's goroutine make a call. It needs the mutex.
func (s *Service) later(call func()) {
	if !s.closed {
		s.queue = append(s.queue, event{call: call})
		s.signal()
	}
}

// know notes an application. It needs the mutex.
func (s *Service) know(app string) {
	if len(s.apps) == 0 {
		close(s.used)
	}
	s.apps[app] = struct{}{}
}

// EndLease closes a lease's connection, and gives its sessions to those that wait for them.
func (s *Service) EndLease(lease protocol.LeaseID) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.peers[lease].hangUp(); len(s.apps) > 0 {
		s.later(s.keeper.Retry)
	}
}

// Writes returns how many sessions have been stored or deleted.
func (s *Service) Writes() uint64 { return s.writes.Load() }

// End ends sessions and their locks. It returns those that it has ended, once no worker has them.
func (s *Service) End(ctx context.Context, names []keeper.Name) (map[keeper.Name]bool, error) {
	return s.end(ctx, names, 0)
}

func (s *Service) end(ctx context.Context, names []keeper.Name, expiredBy int64) (ended map[keeper.Name]bool, err error) {
	type outcome struct {
		name  keeper.Name
		ended bool
		err   error
	}
	outcomes := make(chan outcome, len(names))
	s.mutex.Lock()
	for _, name := range names {
		e := &keeper.Ending{Name: name, ExpiredBy: expiredBy, Done: func(ended bool, err error) { outcomes <- outcome{name, ended, err} }}
		s.later(func() { s.keeper.End(e) })
	}
	s.mutex.Unlock()
	ended = map[keeper.Name]bool{}
	for range names {
		select {
		case o := <-outcomes:
			if o.ended {
				ended[o.name] = true
			} else if err == nil {
				err = o.err
			}
		case <-ctx.Done():
			return ended, ctx.Err()
		case <-s.stopped:
			return ended, errStopped
		}
	}
	return ended, err
}

// watchedStore times the keeper's writes, and logs when they begin and cease to fail.
type watchedStore struct {
	Store
	service *Service
	failing bool
}

func (w *watchedStore) Write(changes []keeper.Change) error {
	began := time.Now()
	err := w.Store.Write(changes)
	switch log := w.service.options.Logger; {
	case err != nil && !w.failing:
		log.Error("sessions cannot be stored", "error", err)
	case err == nil && w.failing:
		log.Info("sessions are stored again")
	}
	if w.failing = err != nil; err == nil {
		w.service.writes.Add(uint64(len(changes)))
		w.service.gathering.Stored(time.Since(began))
	}
	return err
}
