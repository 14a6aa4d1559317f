package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/tools/faults/internal/history"
)

const (
	contendedName = "contended"
	keptName      = "kept"

	// shortLease ends during many faults, and the default lease only during the longest.
	shortLease = time.Second
	// keptLocks are what a keeper holds at a time, so that faults always find locks that were just granted.
	keptLocks = 16
)

// key is a lock that several clients want.
type key struct {
	name    string
	hold    time.Duration // the longest
	counter history.Counter

	mutex   sync.Mutex
	history history.Key
}

type lockLoad struct {
	keys     []*key
	auditor  locker
	released sync.Map // of the tokens whose unlock was acknowledged
}

// locker is a client as it appears in histories.
type locker struct {
	*Load
	name   string
	client *client.Client
	short  bool // its lease
}

func (l *Load) newLocker(name string, first int, short bool, options ...client.Option) (locker, error) {
	if short {
		name, options = name+", short lease", append(options, client.WithTTL(shortLease))
	}
	c, err := l.dial(name, first, options...)
	return locker{l, name, c, short}, err
}

func (l *Load) startLocks() (err error) {
	brief := []*key{{name: "brief1", hold: 20 * time.Millisecond}, {name: "brief2", hold: 20 * time.Millisecond}, {name: "brief3", hold: 100 * time.Millisecond}}
	long, abandoned := &key{name: "long", hold: 2 * time.Second}, &key{name: "abandoned", hold: 20 * time.Millisecond}
	l.locks.keys = append([]*key{long, abandoned}, brief...)
	if l.locks.auditor, err = l.newLocker("auditor", 0, false); err != nil {
		return err
	}
	for i := range 2 * len(l.Hosts) {
		c, err := l.newLocker(fmt.Sprint("contender ", i), i, i%2 == 1, client.WithDialer(l.Hosts[i/2]))
		if err != nil {
			return err
		}
		l.act(c.name+", brief holds", 40*time.Millisecond, func(random *rand.Rand) error { return c.contend(random, brief[random.IntN(len(brief))]) })
		l.act(c.name+", long holds", 300*time.Millisecond, func(random *rand.Rand) error {
			return c.contend(random, []*key{long, abandoned}[random.IntN(2)])
		})
	}
	for i := range l.Members {
		c, err := l.newLocker(fmt.Sprint("keeper ", i), i, i == 1)
		if err != nil {
			return err
		}
		l.act(c.name, 40*time.Millisecond, c.keeper())
	}
	l.act("deserter", 2*time.Second, func(random *rand.Rand) error { return l.desert(random, abandoned) })
	return nil
}

// holding is a lock, and until when its holder was sure of it.
type holding struct {
	lock *client.Lock
	history.Tenure
	sure time.Duration
}

type asker func(context.Context, ...client.Request) (*client.Lock, error)

// take returns no holding, and the span of the call, with an error.
func (c locker) take(ctx context.Context, ask asker, request client.Request) (*holding, history.Span, error) {
	began := time.Now()
	lock, err := ask(ctx, request)
	span := history.Span{Call: began.Sub(c.Began), Return: c.now()}
	if err != nil {
		return nil, span, err
	}
	c.succeeded(Grants, began)
	h := &holding{lock, history.Tenure{Client: c.name, Shared: request.Mode == 'S', Token: lock.Token(), Grant: span}, span.Call}
	c.stillSure(h)
	return h, span, nil
}

// stillSure reports whether the client promises that the lock is held, and notes until when.
func (c locker) stillSure(h *holding) bool {
	now, left := c.now(), h.lock.SafeFor()
	if left > 0 {
		h.sure = max(h.sure, now+left)
	}
	return left > 0
}

// release completes the tenure. It is an error if the lock was gone while its holder was sure of it.
func (c locker) release(h *holding) error {
	c.stillSure(h)
	called := c.now()
	err := h.lock.Unlock(c.ctx)
	h.Release = history.Span{Call: called, Return: c.now()}
	if err == nil {
		c.locks.released.Store(h.Token, true)
		return nil
	}
	h.Release.Call, h.Lapsed = min(called, h.sure), true
	switch ended := errors.Is(err, client.ErrLeaseEnded); {
	case errors.Is(err, client.ErrNotHeld), ended && h.Release.Return < h.sure:
		return fmt.Errorf("lost lock: token %d was granted at %.4f s, with a lease that was good until %.4f s: %w", h.Token, h.Grant.Return.Seconds(), h.sure.Seconds(), err)
	case ended && c.short:
		c.count("locks that ended with a short lease", 1)
	case ended:
		c.count("locks that ended with a default lease", 1)
	default:
		return c.failure("unlocks that failed", err)
	}
	return nil
}

// failure counts an error that faults explain, and returns any other.
func (c locker) failure(what string, err error) error {
	for _, expected := range []error{client.ErrUnavailable, client.ErrLeaseEnded, context.DeadlineExceeded, context.Canceled} {
		if errors.Is(err, expected) {
			c.count(what, 1)
			return nil
		}
	}
	return fmt.Errorf("an error that no fault explains: %w", err)
}

func (k *key) record(t history.Tenure) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.history.Tenures = append(k.history.Tenures, t)
}

// contend tries a key, or waits for it briefly or without limit, and holds it for a while.
func (c locker) contend(random *rand.Rand, k *key) error {
	ctx, ask, request := c.ctx, asker(c.client.Lock), client.Exclusive(contendedName, k.name)
	switch random.IntN(3) {
	case 0:
		ask = c.client.TryLock
	case 1:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, upTo(random, 3*k.hold))
		defer cancel()
	}
	if random.IntN(3) == 0 {
		request = client.Shared(contendedName, k.name)
	}
	h, span, err := c.take(ctx, ask, request)
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code == client.ErrConflict && refusal.Holder != nil {
		c.count("tries refused", 1)
		k.mutex.Lock()
		defer k.mutex.Unlock()
		k.history.Refusals = append(k.history.Refusals, history.Refusal{Client: c.name, Holder: refusal.Holder.Token, Span: span})
		return nil
	} else if errors.Is(err, context.DeadlineExceeded) {
		return c.failure("waits given up", err)
	} else if err != nil {
		return c.failure("lock calls that failed", err)
	}
	err = errors.Join(c.use(k, h, func() { waits.Sleep(c.ctx, upTo(random, k.hold)) }), c.release(h))
	k.record(h.Tenure)
	return err
}

// use adds one to the key's counter around a pause, also if the lock has lapsed, as a paused process would.
func (c locker) use(k *key, h *holding, pause func()) (err error) {
	if h.Shared {
		pause()
		return nil
	}
	value, admitted := k.counter.Read(h.Token)
	if pause(); admitted {
		admitted, err = k.counter.Write(h.Token, value+1)
	}
	switch {
	case admitted:
		c.count("fenced counter: increments", 1)
	case c.stillSure(h):
		return fmt.Errorf("double grant or falling token: token %d of %q is good until %.4f s, but a higher one has been used", h.Token, k.name, h.sure.Seconds())
	default:
		c.count("fenced counter: late writers refused", 1)
	}
	return err
}

// keeper returns a step that takes a new key, and releases the oldest.
func (c locker) keeper() func(*rand.Rand) error {
	var kept []*holding
	var number int
	return func(*rand.Rand) error {
		number++
		h, _, err := c.take(c.ctx, c.client.TryLock, client.Exclusive(keptName, c.name, strconv.Itoa(number)))
		if err != nil {
			return c.failure("lock calls that failed", err)
		}
		if kept = append(kept, h); len(kept) <= keptLocks {
			return nil
		}
		h, kept = kept[0], kept[1:]
		return c.release(h)
	}
}

// desert takes a key and falls silent, so that only the end of its lease frees the key.
func (l *Load) desert(random *rand.Rand, k *key) error {
	online, goSilent := context.WithCancel(l.ctx)
	defer goSilent()
	c, err := l.newLocker("deserter", random.IntN(len(l.Members)), true, client.WithDialer(func(_ context.Context, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(online, "tcp4", address)
		if err == nil {
			context.AfterFunc(online, func() { conn.Close() })
		}
		return conn, err
	}))
	if err != nil {
		return c.failure("lock calls that failed", err)
	}
	defer c.client.Close() // which nobody hears
	h, _, err := c.take(l.ctx, c.client.Lock, client.Exclusive(contendedName, k.name))
	if err != nil {
		return c.failure("lock calls that failed", err)
	}
	goSilent()
	l.count("locks left to run out", 1)
	err = c.use(k, h, func() {
		for c.stillSure(h) {
			time.Sleep(shortLease / 4)
		}
		waits.Sleep(l.ctx, upTo(random, shortLease))
	})
	h.Release, h.Lapsed = history.Span{Call: h.sure, Return: l.now()}, true
	k.record(h.Tenure)
	return err
}

func (l *Load) auditLocks(ctx context.Context) error {
	c := l.locks.auditor
	for _, k := range l.locks.keys {
		var h *holding
		if err := retry(ctx, func() (err error) {
			h, _, err = c.take(ctx, c.client.Lock, client.Exclusive(contendedName, k.name))
			return err
		}); err != nil {
			return fmt.Errorf("the lock %q is not granted although nobody wants it: %w", k.name, err)
		}
		if err := c.release(h); err != nil {
			return err
		}
		k.record(h.Tenure)
		checked, err := k.history.Check()
		if err != nil {
			return fmt.Errorf("the lock %q: %w", k.name, err)
		}
		l.count("operations checked by porcupine", checked)
	}
	var undead error
	err := retry(ctx, func() error {
		for row, err := range c.client.Locks(ctx, client.Filter{Key: client.Shared(keptName).Key}) {
			if err != nil {
				return err
			}
			if _, released := l.locks.released.Load(row.Token); released {
				undead = fmt.Errorf("lost unlock: %v is held with token %d, whose release was acknowledged", row.Key, row.Token)
			}
		}
		return nil
	})
	return errors.Join(err, undead)
}

// retry returns nil once try does, or its last error when ctx ends.
func retry(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		if !waits.Sleep(ctx, 20*time.Millisecond) {
			return err
		}
	}
}
