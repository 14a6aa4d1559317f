package keeper

import (
	"errors"

	"github.com/weft/weft/protocol"
)

func (k *Keeper) write(c *claim, seq uint64, session *protocol.Session) {
	change := Change{Name: c.seat.Name, Session: session, New: !c.exists, SameIndexed: c.exists && session != nil && session.Expires == c.expires && session.User == c.user}
	c.state, k.writes, k.changes = stateWriting, append(k.writes, write{c, seq}), append(k.changes, change)
	k.growth[change.App] += change.Growth()
}

// Commit carries out all that can be done now, and sends the replies. It fails only if the lock table does.
func (k *Keeper) Commit() error {
	for again := true; again; again = len(k.writes)+len(k.grants) > 0 {
		ended := k.storeWrites()
		k.readForGrants()
		if err := k.locks.Commit(); err != nil {
			return err
		}
		for _, e := range ended {
			e.Done(true, nil)
		}
		k.recall()
		for i := range k.replies {
			if r := &k.replies[i]; !r.to.gone {
				r.to.Send(&r.SessionReply)
			}
		}
		clear(k.replies)
		k.replies = k.replies[:0]
	}
	return nil
}

func (k *Keeper) recover() (err error) {
	if k.counts == nil {
		k.counts, err = k.store.Recover()
	}
	return err
}

func (k *Keeper) storeWrites() (ended []*Ending) {
	if len(k.writes) == 0 {
		return nil
	}
	err := k.recover()
	if err == nil {
		err = k.store.Write(k.changes)
	}
	doubt := errors.Is(err, ErrDoubt)
	for i, w := range k.writes {
		c, change := w.claim, k.changes[i]
		if err == nil {
			k.stored(c, change)
		}
		switch {
		case c.peer != nil:
			k.answer(c.peer, w.seq, change.Name, 0, err)
		case err == nil:
			ended = append(ended, c.ending)
		default:
			c.ending.Done(false, err)
		}
		switch {
		case c.state == stateOver:
		case c.peer == nil:
			k.release(c)
		case doubt:
			c.state = stateInDoubt
		default:
			c.state = stateHeld
		}
	}
	if doubt {
		k.counts = nil
	}
	clear(k.writes)
	clear(k.changes)
	clear(k.growth)
	k.writes, k.changes = k.writes[:0], k.changes[:0]
	return ended
}

func (k *Keeper) stored(c *claim, change Change) {
	k.counts[change.App] += change.Growth()
	if c.exists = change.Session != nil; c.exists {
		c.expires, c.user = change.Session.Expires, change.Session.User
	} else {
		k.locks.UnlockAll(change.Name)
	}
}

func (k *Keeper) readForGrants() {
	grants := k.grants
	if k.grants = nil; len(grants) == 0 {
		return
	}
	names := make([]Name, len(grants))
	for i, c := range grants {
		names[i] = c.seat.Name
	}
	var sessions map[Name]*protocol.Session
	err := k.recover()
	if err == nil {
		sessions, err = k.store.Read(names)
	}
	for _, c := range grants {
		switch {
		case c.state == stateOver:
		case err != nil:
			k.refuse(c, err)
			k.release(c)
		default:
			k.seatHolder(c, sessions[c.seat.Name])
		}
	}
}

func (k *Keeper) seatHolder(c *claim, session *protocol.Session) {
	if c.state, c.exists = stateHeld, session != nil; c.exists {
		c.expires, c.user = session.Expires, session.User
	} else {
		k.locks.UnlockAll(c.seat.Name) // a crash, or a write in doubt, can come between a session's end and that of its locks
	}
	switch e := c.ending; {
	case e == nil:
		k.replies = append(k.replies, reply{c.peer, protocol.SessionReply{Seq: c.seq, Key: c.seat.Key, Session: session}})
	case c.exists && (e.ExpiredBy == 0 || c.expires <= e.ExpiredBy):
		k.write(c, 0, nil)
	default:
		e.Done(false, nil)
		k.release(c)
	}
}

// recall comes after the grants, so that every holder gets to use its session at least once.
func (k *Keeper) recall() {
	for s := range k.contested {
		if c := s.holder; c != nil && c.peer != nil && c.state != stateGranted && !c.recalled {
			c.recalled = true
			k.replies = append(k.replies, reply{c.peer, protocol.SessionReply{Key: s.Key}})
		}
	}
}
