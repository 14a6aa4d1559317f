// Package load is the clients of a fault run. They work without pause, and report the first wrong answer.
package load

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
)

// Work is a kind of operation that must keep succeeding.
type Work string

// The kinds of work.
const (
	Grants        Work = "locks granted"
	Requests      Work = "HTTP requests answered"
	Calls         Work = "calls answered"
	LockingCalls  Work = "calls that took a lock"
	DaemonWrites  Work = "daemon writes acknowledged"
	SessionWrites Work = "session writes acknowledged"
)

// AllWork lists them.
var AllWork = []Work{Grants, Requests, Calls, LockingCalls, DaemonWrites, SessionWrites}

// Dialer opens a socket on some host.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// Options say where the system and its clients are.
type Options struct {
	Seed      uint64
	Token     string
	Members   []string
	Instances []*Instance
	// Hosts are where the clients that can be cut off run. The others are never cut off.
	Hosts []Dialer
	// Began is the zero of the clock in reports.
	Began time.Time
	// Fail hears of a wrong answer. It must end the load's context.
	Fail func(error)
}

// Load is the running clients.
type Load struct {
	Options
	ctx  context.Context
	gate sync.RWMutex // each step holds it for reading

	locks   lockLoad
	ledgers []*ledgerWriter
	actors  uint64

	mutex  sync.Mutex
	counts map[string]int
	latest map[Work]time.Time // when the latest operation that succeeded began
	busy   map[string]bool    // actors that are in a step
}

// Start connects the clients, which run until ctx ends.
func Start(ctx context.Context, options Options) (*Load, error) {
	l := &Load{Options: options, ctx: ctx, counts: map[string]int{}, latest: map[Work]time.Time{}, busy: map[string]bool{}}
	return l, errors.Join(l.startLocks(), l.startCalls(), l.startLedgers())
}

// patience keeps clients trying through any fault, so that it is the runner that gives up.
const patience = time.Hour

// dial gives the client all members, beginning with the numbered one.
func (l *Load) dial(label string, first int, options ...client.Option) (*client.Client, error) {
	first %= len(l.Members)
	addresses := strings.Join(slices.Concat(l.Members[first:], l.Members[:first]), ",")
	return client.Dial(l.ctx, addresses, append(options, client.WithToken(l.Token), client.WithLabel(label), client.WithPatience(patience))...)
}

// act repeats a step, with pauses of the given mean length.
func (l *Load) act(name string, pause time.Duration, step func(*rand.Rand) error) {
	l.actors++
	random := rand.New(rand.NewPCG(l.Seed, l.actors))
	go func() {
		for waits.Sleep(l.ctx, upTo(random, 2*pause)) {
			l.gate.RLock()
			l.setBusy(name, true)
			err := step(random)
			l.setBusy(name, false)
			l.gate.RUnlock()
			if err != nil {
				l.Fail(fmt.Errorf("%s, at %.4f s: %w", name, l.now().Seconds(), err))
			}
		}
	}()
}

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func (l *Load) now() time.Duration { return time.Since(l.Began) }

func (l *Load) setBusy(actor string, busy bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.busy[actor] = true; !busy {
		delete(l.busy, actor)
	}
}

func (l *Load) count(what string, n int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.counts[what] += n
}

func (l *Load) succeeded(work Work, began time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.counts[string(work)]++; began.After(l.latest[work]) {
		l.latest[work] = began
	}
}

// Succeeded reports whether an operation that began after a moment has succeeded.
func (l *Load) Succeeded(work Work, since time.Time) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.latest[work].After(since)
}

// Counts returns how often each thing has happened.
func (l *Load) Counts() map[string]int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return maps.Clone(l.counts)
}

// Audit is for a system without faults. It lets every operation finish, and checks the lock histories
// and the ledgers: those that have changed since the last audit, or all. The load then goes on.
func (l *Load) Audit(ctx context.Context, all bool) error {
	idle := make(chan struct{})
	go func() {
		l.gate.Lock()
		close(idle)
	}()
	select {
	case <-idle:
		defer l.gate.Unlock()
	case <-ctx.Done():
		l.mutex.Lock()
		defer l.mutex.Unlock()
		return fmt.Errorf("these clients still wait for an answer: %q", slices.Sorted(maps.Keys(l.busy)))
	}
	if err := l.auditLocks(ctx); err != nil {
		return err
	}
	for _, writer := range l.ledgers {
		if err := writer.audit(ctx, all); err != nil {
			return err
		}
	}
	return nil
}
