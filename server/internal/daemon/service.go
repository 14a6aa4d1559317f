// Package daemon is the service of daemons in central services. It joins the
// dispatcher to connections, a clock, the lock table and the system database.
//
// Connections feed the dispatcher as their frames arrive. One goroutine seals what has gathered,
// stores it in one fenced transaction, and then lets out the replies and events that it held back.
// What arrives meanwhile goes into the next transaction, so the busier it gets, the more each holds.
package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/dispatch"
	"github.com/weft/weft/server/internal/groupcommit"
	"github.com/weft/weft/server/internal/store"
)

const (
	retryPause = 250 * time.Millisecond
	// longestSleep bounds how late a timer is after the clock has been set forward.
	longestSleep = time.Minute
	// maxHeldBack is the size of waiting output at which no more input is taken.
	maxHeldBack = 8 << 20
	largestKept = 256 << 10
	idLength    = 16
	// fewOutlets is how many are written to one after another. More are worth their own goroutines.
	fewOutlets = 3
)

var errStopped = errors.New("central services are stopping")

type (
	// Limits bound the daemons of a system.
	Limits = dispatch.Limits
	// Caller is the checked token behind a request.
	Caller = dispatch.Caller
)

// Locks is the lock table. Only NewToken is called beside another method.
type Locks interface {
	Lock(lease protocol.LeaseID, daemon string) (token uint64, err error)
	Unlock(lease protocol.LeaseID, daemon string)
	// Lives must turn false before Service.EndLease is called.
	Lives(protocol.LeaseID) bool
	// Seal returns what journals the changes so far, or nil if there are none.
	Seal() (commit func() error)
	NewToken(context.Context) (uint64, error)
}

// Options configure a Service.
type Options struct {
	Store  *store.Store
	Locks  Locks
	Limits Limits
	Logger *slog.Logger
	Audit  func(who, action, target, detail string) // must not wait
	// Confirm, if set, fails once other central services have taken over.
	Confirm func() error

	LeastLog int64 // for tests: the size below which the log gets no checkpoint
}

// Service runs the daemons of a system.
type Service struct {
	options   Options
	wake      chan struct{}
	stopped   chan struct{}
	topics    topicQueue
	database  database
	gathering groupcommit.Gathering

	mutex      sync.Mutex
	changed    sync.Cond            // of dispatcher, failure and room
	dispatcher *dispatch.Dispatcher // nil until the ledger is loaded
	failure    error                // why nothing can be stored at present
	peers      map[protocol.DaemonOpening]*connection
	heldBack   []outlet
	heldBytes  int
}

// outlet is a receiver of output, which it holds back until the batch behind that is stored.
type outlet interface {
	seal()               // under the mutex
	release(atOnce bool) // what was sealed
}

// New returns a service that waits for Run.
func New(options Options) *Service {
	s := &Service{options: options, wake: make(chan struct{}, 1), stopped: make(chan struct{}),
		topics:   topicQueue{subscribers: map[string]int{}, lost: map[string]uint64{}},
		database: database{store: options.Store, fence: store.Fence{Name: "daemons"}},
		peers:    map[protocol.DaemonOpening]*connection{}}
	s.changed.L = &s.mutex
	return s
}

func now() protocol.DaemonTime { return protocol.DaemonTime(time.Now().UnixMicro()) }

func (s *Service) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// awaitLedger returns why the dispatcher is not there, if it is not. It needs the mutex.
func (s *Service) awaitLedger() error {
	for s.dispatcher == nil && s.failure == nil {
		s.signal()
		s.changed.Wait()
	}
	if s.dispatcher == nil {
		return s.failure
	}
	return nil
}

// awaitRoom waits while the next batch is full, unless that would be for the database to return. It needs the mutex.
func (s *Service) awaitRoom() {
	for s.failure == nil && (s.dispatcher.Full() || s.heldBytes > maxHeldBack) {
		s.signal()
		s.changed.Wait()
	}
}

// request returns a refusal that need not wait for a batch, or nil. It needs the mutex.
func (s *Service) request(r *dispatch.Request) *protocol.DaemonError {
	if s.failure != nil && !s.dispatcher.Knows(r.Ticket) {
		return errStandingStill(s.failure)
	}
	s.gathering.Arrive()
	s.dispatcher.Request(r)
	return nil
}

func errStandingStill(cause error) *protocol.DaemonError {
	return protocol.DaemonErrorf(protocol.DaemonUnavailable, "daemons stand still: %v", cause)
}

// EndLease ends a lease's connections, and moves its daemons.
func (s *Service) EndLease(lease protocol.LeaseID) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.dispatcher == nil {
		return // it will ask which leases live
	}
	requester, worker := s.peers[protocol.DaemonOpening{Lease: lease}], s.peers[protocol.DaemonOpening{Lease: lease, Hosts: true}]
	s.dispatcher.Now = now()
	s.dispatcher.EndLease(lease, worker != nil && worker.Exited())
	requester.hangUp()
	worker.hangUp()
	s.signal()
}

// world is the dispatcher's.
type world struct {
	Locks
	service *Service
}

func (world) NewID() string { return strings.ToLower(rand.Text()[:idLength]) }

func (w world) Subscribed(topic string, daemons int) { w.service.topics.subscribed(topic, daemons) }

func (w world) Audit(who, action, target, detail string) {
	w.service.options.Audit(who, action, target, detail)
}

func (w world) Warn(message string, attributes ...any) {
	w.service.options.Logger.Warn(message, attributes...)
}
