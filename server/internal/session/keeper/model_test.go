package keeper_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/session/keeper"
	"github.com/weft/weft/server/internal/session/memstore"
)

const (
	keys  = 3
	limit = 2
)

// world is a store that can fail and a lock table, both of which outlast the keeper, and workers that obey it.
type world struct {
	*memstore.Store
	t       *rapid.T
	keeper  *keeper.Keeper
	fault   string
	holds   map[keeper.Name]protocol.LeaseID
	owners  map[keeper.Name]bool
	workers []*worker
	serial  uint64
	endings int // not yet done
}

// worker goes on reading what it holds when it is cut off, as a real one does until it notices.
type worker struct {
	peer    *keeper.Peer
	cutOff  bool
	held    map[protocol.SessionKey]*protocol.Session
	wanted  map[protocol.SessionKey]bool
	pending map[protocol.SessionKey]protocol.SessionRequest
}

func (w *world) Write(changes []keeper.Change) error {
	seen := map[keeper.Name]bool{}
	for _, c := range changes {
		stored := w.stored(c.Name)
		if seen[c.Name] || c.New != (stored == nil) || c.SameIndexed && (stored.Expires != c.Session.Expires || stored.User != c.Session.User) {
			w.t.Fatalf("the change %+v does not fit %+v", c, stored)
		}
		seen[c.Name] = true
	}
	switch w.fault {
	case "refuses":
		return errors.New("full")
	case "loses":
		return keeper.ErrDoubt
	case "doubts":
		return errors.Join(w.Store.Write(changes), keeper.ErrDoubt)
	}
	return w.Store.Write(changes)
}

func (w *world) Read(names []keeper.Name) (map[keeper.Name]*protocol.Session, error) {
	if w.fault == "is away" {
		return nil, errors.New("away")
	}
	return w.Store.Read(names)
}

func (w *world) stored(name keeper.Name) *protocol.Session {
	found, _ := w.Store.Read([]keeper.Name{name})
	return found[name]
}

func (w *world) Hold(lease protocol.LeaseID, name keeper.Name) error {
	err := w.Vacant(name)
	if err == nil {
		w.holds[name] = lease
	}
	return err
}

func (w *world) Vacant(name keeper.Name) error {
	if _, held := w.holds[name]; held {
		return protocol.Errorf(protocol.CodeConflict, "held")
	}
	return nil
}

func (w *world) Release(lease protocol.LeaseID, name keeper.Name) {
	if w.holds[name] != lease {
		w.t.Fatalf("%v is released for a lease that does not hold it", name)
	}
	delete(w.holds, name)
}

func (w *world) ReleaseAll(lease protocol.LeaseID) {
	maps.DeleteFunc(w.holds, func(_ keeper.Name, holder protocol.LeaseID) bool { return holder == lease })
}

func (w *world) Lock(owner keeper.Name, _ protocol.Lock, _ string) (uint64, error) {
	w.owners[owner] = true
	return 1, nil
}

func (w *world) Unlock(owner keeper.Name, _ protocol.Lock) { delete(w.owners, owner) }

func (w *world) UnlockAll(owner keeper.Name) {
	if w.stored(owner) != nil {
		w.t.Fatalf("%v loses its locks while it lives", owner)
	}
	delete(w.owners, owner)
}

func (*world) Commit() error { return nil }

func (w *world) connect(app string, lease protocol.LeaseID) *worker {
	x := &worker{held: map[protocol.SessionKey]*protocol.Session{}, wanted: map[protocol.SessionKey]bool{}, pending: map[protocol.SessionKey]protocol.SessionRequest{}}
	x.peer = &keeper.Peer{App: app, Lease: lease, Send: func(reply *protocol.SessionReply) { w.receive(x, reply) }}
	w.keeper.Request(x.peer, &protocol.SessionRequest{Op: protocol.SessionForget})
	return x
}

func (w *world) receive(x *worker, reply *protocol.SessionReply) {
	request := x.pending[reply.Key]
	if reply.Seq == 0 {
		_, x.wanted[reply.Key] = x.held[reply.Key]
		return
	} else if x.cutOff || request.Seq != reply.Seq {
		w.t.Fatalf("a reply that nobody waits for: %+v", reply)
	}
	switch delete(x.pending, reply.Key); {
	case reply.Doubt:
		delete(x.held, reply.Key)
		x.pending[reply.Key] = protocol.SessionRequest{Op: protocol.SessionRelease}
	case reply.Err != nil:
	case request.Op == protocol.SessionTake:
		if x.held[reply.Key] = reply.Session; reply.Session == nil && w.owners[keeper.Name{App: x.peer.App, Key: reply.Key}] {
			w.t.Fatalf("a worker learns that %v has ended, while it has locks", reply.Key)
		}
	case request.Op == protocol.SessionWrite:
		x.held[reply.Key] = request.Session
	}
}

func (w *world) send(x *worker, request protocol.SessionRequest) {
	w.serial++
	request.Seq = w.serial
	if x.pending[request.Key] = request; request.Op == protocol.SessionRelease {
		delete(x.pending, request.Key)
		delete(x.held, request.Key)
		delete(x.wanted, request.Key)
	}
	w.keeper.Request(x.peer, &request)
}

func (w *world) pick() (index int, x *worker) {
	index = rapid.IntRange(0, len(w.workers)-1).Draw(w.t, "worker")
	return index, w.workers[index]
}

func (w *world) key() protocol.SessionKey {
	return protocol.SessionKey(rapid.IntRange(1, keys).Draw(w.t, "key"))
}

func (w *world) work(*rapid.T) {
	_, x := w.pick()
	request := protocol.SessionRequest{Op: protocol.SessionTake, Key: w.key()}
	_, held := x.held[request.Key]
	pending, waits := x.pending[request.Key]
	switch {
	case pending.Op == protocol.SessionRelease:
		request.Op = protocol.SessionRelease
	case waits:
		return
	case held:
		request.Op = rapid.SampledFrom([]protocol.SessionOp{protocol.SessionWrite, protocol.SessionWrite, protocol.SessionRelease, protocol.SessionLock}).Draw(w.t, "op")
		if expires := rapid.Int64Range(0, 3).Draw(w.t, "expires"); expires > 0 {
			request.Session = &protocol.Session{Stamp: w.serial, Expires: expires}
		}
	}
	w.send(x, request)
}

func (w *world) end(*rapid.T) {
	_, x := w.pick()
	e := &keeper.Ending{Name: keeper.Name{App: x.peer.App, Key: w.key()}, ExpiredBy: rapid.Int64Range(0, 2).Draw(w.t, "by")}
	e.Done = func(ended bool, _ error) {
		if w.endings--; ended && (w.stored(e.Name) != nil || w.owners[e.Name]) {
			w.t.Fatalf("%v has ended, but is stored or has locks", e.Name)
		}
	}
	w.endings++
	w.keeper.End(e)
}

func (w *world) cut(x *worker) {
	x.cutOff = true
	w.keeper.Disconnect(x.peer)
}

func (w *world) reconnect(index int, newLease bool) {
	old := w.workers[index].peer
	w.cut(w.workers[index])
	lease := old.Lease
	if newLease {
		w.ReleaseAll(lease)
		w.keeper.Retry()
		lease[1]++
	}
	w.workers[index] = w.connect(old.App, lease)
}

// check is that whatever a worker would serve is what is stored, and that nobody else has it.
func (w *world) check(t *rapid.T) {
	for i, x := range w.workers {
		for key, session := range x.held {
			name := keeper.Name{App: x.peer.App, Key: key}
			if w.holds[name] != x.peer.Lease {
				t.Fatalf("worker %d has %v without its lock", i, name)
			}
			if stored := w.stored(name); stored != session && (x.pending[key].Op != protocol.SessionWrite || stored != x.pending[key].Session) {
				t.Fatalf("worker %d has %+v of %v, but %+v is stored", i, session, name, stored)
			}
		}
	}
	counts, _ := w.Counts()
	if most := slices.Max(append(slices.Collect(maps.Values(counts)), 0)); most > limit {
		t.Fatalf("an application has %d sessions", most)
	}
}

// settle has the faults end and the workers obey. Everybody must then be served.
func (w *world) settle() {
	w.fault = ""
	for i, x := range w.workers {
		if x.cutOff {
			w.reconnect(i, false)
		}
	}
	for range 2*len(w.workers) + w.endings {
		_ = w.keeper.Commit()
		for _, x := range w.workers {
			for key := protocol.SessionKey(1); key <= keys; key++ {
				if x.wanted[key] || x.pending[key].Op == protocol.SessionRelease {
					w.send(x, protocol.SessionRequest{Op: protocol.SessionRelease, Key: key})
				}
			}
		}
	}
	for i, x := range w.workers {
		if len(x.pending)+w.endings > 0 {
			w.t.Fatalf("worker %d still waits for %v, and %d endings are open", i, x.pending, w.endings)
		}
	}
}

func TestNoWorkerServesAStaleSession(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{Store: memstore.New(), t: t, holds: map[keeper.Name]protocol.LeaseID{}, owners: map[keeper.Name]bool{}}
		w.keeper = keeper.New(w, w, limit)
		for i := range 4 {
			w.workers = append(w.workers, w.connect(fmt.Sprint("app", i/3), protocol.LeaseID{byte(i + 1)}))
		}
		mishaps := []func(){
			func() { _, x := w.pick(); w.cut(x) },
			func() { i, _ := w.pick(); w.reconnect(i, false) },
			func() { i, _ := w.pick(); w.reconnect(i, true) },
			func() { w.end(t) },
			func() {
				for _, x := range w.workers {
					w.cut(x)
				}
				w.keeper, w.endings = keeper.New(w, w, limit), 0
				i, _ := w.pick()
				w.reconnect(i, false)
			},
		}
		t.Repeat(map[string]func(*rapid.T){
			"":       w.check,
			"mishap": func(t *rapid.T) { mishaps[rapid.IntRange(0, len(mishaps)-1).Draw(t, "mishap")]() },
			"work": func(t *rapid.T) {
				for range 6 {
					w.work(t)
				}
			},
			"commit": func(t *rapid.T) {
				w.fault = rapid.SampledFrom([]string{"", "", "", "", "refuses", "loses", "doubts", "is away"}).Draw(t, "fault")
				_ = w.keeper.Commit()
			},
		})
		w.settle()
		w.check(t)
	})
}

func TestLogoutInDoubtEndsLocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{Store: memstore.New(), t: t, holds: map[keeper.Name]protocol.LeaseID{}, owners: map[keeper.Name]bool{}}
		w.keeper = keeper.New(w, w, limit)
		x, key := w.connect("app", protocol.LeaseID{1}), w.key()
		do := func(op protocol.SessionOp, session *protocol.Session, fault string) {
			w.fault = fault
			w.send(x, protocol.SessionRequest{Op: op, Key: key, Session: session})
			_ = w.keeper.Commit()
		}
		do(protocol.SessionTake, nil, "")
		do(protocol.SessionWrite, &protocol.Session{Expires: 1}, "")
		do(protocol.SessionLock, nil, "")
		do(protocol.SessionWrite, nil, rapid.SampledFrom([]string{"doubts", "loses"}).Draw(t, "fault"))
		do(protocol.SessionRelease, nil, "")
		do(protocol.SessionTake, nil, "")
		if lives := x.held[key] != nil; lives != (len(w.owners) == 1) {
			t.Fatalf("the session lives: %t; the owners of locks are %v", lives, w.owners)
		}
	})
}
