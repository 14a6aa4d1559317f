// Package keeper decides who holds each session, and what is stored. It has no I/O, clock or goroutine of its own.
//
// A key has one holder at a time, under a lock on that holder's lease. Only the holder writes, so it can
// read from its own memory. When another wants the key, the holder is asked to release it.
//
// The caller feeds in what has arrived, and calls Commit. That stores all writes in one transaction, and
// only then reads for the new holders, so that each sees what its predecessors wrote.
package keeper

import (
	"errors"
	"maps"
	"slices"

	"github.com/weft/weft/protocol"
)

// ErrDoubt marks the error of a Store.Write that may have taken effect.
var ErrDoubt = errors.New("the change may have been stored")

// Ending asks for the end of a session and its locks.
type Ending struct {
	Name
	// ExpiredBy, unless it is 0, spares a session that expires later.
	ExpiredBy int64
	// Done is called once.
	Done func(ended bool, err error)
}

// claim is the wish of a peer, or else of an ending, to hold a key.
type claim struct {
	seat   *seat
	peer   *Peer
	seq    uint64
	ending *Ending
	state  claimState

	exists   bool // from stateHeld on
	expires  int64
	user     string
	recalled bool
}

type claimState uint8

const (
	stateWaiting claimState = iota
	stateGranted            // and to be read for
	stateHeld
	stateWriting
	stateInDoubt // can only be released
	stateOver
)

// seat is a key that is held or awaited.
type seat struct {
	Name
	holder  *claim
	waiting []*claim
}

// Keeper is for one goroutine.
type Keeper struct {
	store Store
	locks Locks
	limit int

	counts    map[string]int // nil until the store has been recovered
	seats     map[Name]*seat
	contested map[*seat]struct{} // those with waiters

	// For the next Commit.
	writes  []write
	changes []Change // one for each write
	growth  map[string]int
	grants  []*claim
	replies []reply
}

type write struct {
	claim *claim
	seq   uint64
}

type reply struct {
	to *Peer
	protocol.SessionReply
}

// New returns a keeper that lets each application have up to limit sessions.
func New(store Store, locks Locks, limit int) *Keeper {
	return &Keeper{store: store, locks: locks, limit: limit, seats: map[Name]*seat{}, contested: map[*seat]struct{}{}, growth: map[string]int{}}
}

// Request takes a peer's request.
func (k *Keeper) Request(p *Peer, r *protocol.SessionRequest) {
	name := Name{p.App, r.Key}
	switch {
	case p.gone:
	case r.Op == protocol.SessionForget:
		k.abandon(p)
		k.locks.ReleaseAll(p.Lease)
		if k.Retry(); r.Seq != 0 {
			k.answer(p, r.Seq, name, 0, nil)
		}
	case r.Op == protocol.SessionTake:
		k.take(p, name, r.Seq)
	case r.Op == protocol.SessionRelease:
		if c := k.heldBy(p, name); c != nil {
			k.release(c)
		}
	default:
		k.use(p, name, r)
	}
}

func (k *Keeper) heldBy(p *Peer, name Name) *claim {
	if s := k.seats[name]; s != nil && s.holder != nil && s.holder.peer == p {
		return s.holder
	}
	return nil
}

func (k *Keeper) take(p *Peer, name Name, seq uint64) {
	switch _, known := p.keys[name.Key]; {
	case known:
		k.answer(p, seq, name, 0, protocol.Errorf(protocol.CodeInvalid, "the connection has asked for this session already"))
	case len(p.keys) >= protocol.MaxSessionsHeld:
		k.answer(p, seq, name, 0, protocol.Exceeded("sessions_held", "a worker can hold no more than %d sessions", protocol.MaxSessionsHeld))
	default:
		if p.keys == nil {
			p.keys = map[protocol.SessionKey]struct{}{}
		}
		p.keys[name.Key] = struct{}{}
		k.enqueue(name, &claim{peer: p, seq: seq})
	}
}

func (k *Keeper) use(p *Peer, name Name, r *protocol.SessionRequest) {
	switch c := k.heldBy(p, name); {
	case c == nil || c.state != stateHeld || !c.exists && r.Op != protocol.SessionWrite:
		k.answer(p, r.Seq, name, 0, protocol.Errorf(protocol.CodeNotHeld, "the connection does not hold this session"))
	case r.Op == protocol.SessionLock:
		token, err := k.locks.Lock(name, r.Lock, r.Label)
		k.answer(p, r.Seq, name, token, err)
	case r.Op == protocol.SessionUnlock:
		k.locks.Unlock(name, r.Lock)
		k.answer(p, r.Seq, name, 0, nil)
	case !c.exists && r.Session == nil:
		k.answer(p, r.Seq, name, 0, nil)
	case c.exists:
		k.write(c, r.Seq, r.Session)
	default:
		if err := k.checkRoom(name.App); err != nil {
			k.answer(p, r.Seq, name, 0, err)
		} else {
			k.write(c, r.Seq, r.Session)
		}
	}
}

// checkRoom counts anew if a write in doubt has left the counts unknown.
func (k *Keeper) checkRoom(app string) error {
	if err := k.recover(); err != nil {
		return err
	}
	if k.counts[app]+k.growth[app] >= k.limit {
		return protocol.Exceeded("central.max_sessions", "the application has %d sessions, and can have no more", k.limit)
	}
	return nil
}

// End ends a session once its holder has released it.
func (k *Keeper) End(e *Ending) {
	if s := k.seats[e.Name]; s != nil && e.ExpiredBy != 0 && slices.ContainsFunc(s.waiting, func(c *claim) bool { return c.ending != nil }) {
		e.Done(false, nil) // a holder that is slow to release must not make sweeps pile up
		return
	}
	k.enqueue(e.Name, &claim{ending: e})
}

// Disconnect ends a peer. Its keys stay locked, since it may not know: until its lease ends or forgets them.
func (k *Keeper) Disconnect(p *Peer) {
	p.gone = true
	k.abandon(p)
}

// Retry is for when the lock table may have freed keys by itself.
func (k *Keeper) Retry() {
	for s := range maps.Clone(k.contested) {
		k.advance(s)
	}
}

func (k *Keeper) abandon(p *Peer) {
	for key := range p.keys {
		s := k.seats[Name{p.App, key}]
		if s.holder != nil && s.holder.peer == p {
			s.holder.state, s.holder = stateOver, nil
		}
		s.waiting = slices.DeleteFunc(s.waiting, func(c *claim) bool { return c.peer == p })
		k.advance(s)
	}
	p.keys = nil
}

func (k *Keeper) enqueue(name Name, c *claim) {
	if c.seat = k.seats[name]; c.seat == nil {
		c.seat = &seat{Name: name}
		k.seats[name] = c.seat
	}
	c.seat.waiting = append(c.seat.waiting, c)
	k.advance(c.seat)
}

func (k *Keeper) release(c *claim) {
	if c.peer != nil {
		delete(c.peer.keys, c.seat.Key)
		k.locks.Release(c.peer.Lease, c.seat.Name)
	}
	c.state, c.seat.holder = stateOver, nil
	k.advance(c.seat)
}

// advance gives a free seat to its first waiter, and forgets one that nobody wants.
func (k *Keeper) advance(s *seat) {
	for s.holder == nil && len(s.waiting) > 0 {
		c := s.waiting[0]
		err := k.secure(c)
		if errors.Is(err, protocol.CodeConflict) {
			break
		}
		if s.waiting = slices.Delete(s.waiting, 0, 1); err == nil {
			c.state, s.holder, k.grants = stateGranted, c, append(k.grants, c)
		} else if k.refuse(c, err); c.peer != nil {
			delete(c.peer.keys, s.Key)
		}
	}
	if len(s.waiting) > 0 {
		k.contested[s] = struct{}{}
		return
	}
	if delete(k.contested, s); s.holder == nil {
		delete(k.seats, s.Name)
	}
}

func (k *Keeper) secure(c *claim) error {
	if c.peer == nil {
		return k.locks.Vacant(c.seat.Name)
	}
	return k.locks.Hold(c.peer.Lease, c.seat.Name)
}

func (k *Keeper) refuse(c *claim, err error) {
	if c.peer == nil {
		c.ending.Done(false, err)
	} else {
		k.answer(c.peer, c.seq, c.seat.Name, 0, err)
	}
}

func (k *Keeper) answer(p *Peer, seq uint64, name Name, token uint64, err error) {
	r := reply{p, protocol.SessionReply{Seq: seq, Key: name.Key, Token: token}}
	if err != nil {
		if r.Doubt = errors.Is(err, ErrDoubt); !errors.As(err, &r.Err) {
			r.Err = protocol.Errorf(protocol.CodeUnavailable, "%v", err)
		}
	}
	k.replies = append(k.replies, r)
}
