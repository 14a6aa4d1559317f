package replica

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/memberlink"
)

// peer is a node on a port that outlives it.
type peer struct {
	options Options
	node    atomic.Pointer[Node]
}

func newPeer(t *testing.T, identity memberlink.Identity) *peer {
	port := testenv.Must(net.Listen("tcp", "127.0.0.1:0"))
	identity.Self = memberlink.NewMember(port.Addr().String())
	p := &peer{options: Options{Dir: t.TempDir(), Identity: identity, Link: testenv.Must(memberlink.New(identity)),
		Logger: slog.New(slog.DiscardHandler), SnapshotAbove: 8 << 10}}
	t.Cleanup(func() {
		port.Close()
		p.stop(t)
	})
	go func() {
		for socket, err := port.Accept(); err == nil; socket, err = port.Accept() {
			go func() {
				if conn, _, err := p.options.Link.Accept(socket); err == nil && conn.Reply(memberlink.Answer{}) == nil {
					if n := p.node.Load(); n != nil {
						n.ServeRaft(conn)
						return
					}
				}
				socket.Close()
			}()
		}
	}()
	return p
}

func (p *peer) start(t *testing.T) {
	n, err := Open(p.options)
	testenv.Check(t, err)
	p.node.Store(n)
}

func (p *peer) stop(t *testing.T) {
	if n := p.node.Swap(nil); n != nil {
		testenv.Check(t, n.Life().Err())
		testenv.Check(t, n.Close())
	}
}

// lead waits for a leadership.
func lead(t *testing.T, peers []*peer) (leader *peer, l *Leadership) {
	t.Helper()
	testenv.Eventually(t, "a leader", func() bool {
		for _, leader = range peers {
			if n := leader.node.Load(); n != nil && n.raft.State() == raft.Leader {
				_, _, reign := n.Leader()
				l, _ = n.Lead(reign)
				return l != nil
			}
		}
		return false
	})
	return leader, l
}

func startPeers(t *testing.T) (peers []*peer) {
	identity := memberlink.NewIdentity("WFT", "")
	for i := range 3 {
		p := newPeer(t, identity)
		if i == 0 {
			testenv.Check(t, Found(p.options.Dir, p.options.Identity, enqueue.New(enqueue.Limits{}, 1), nil, time.Now()))
		} else {
			testenv.Check(t, Prepare(p.options.Dir, p.options.Identity))
		}
		p.start(t)
		peers = append(peers, p)
		testenv.Eventually(t, "the newcomer's vote", func() bool {
			leader, l := lead(t, peers)
			l.End()
			_ = leader.node.Load().Add(p.options.Identity.Self) // until it has worked
			status, _ := p.node.Load().Find(p.options.Identity.Self.ID)
			return status.Voter
		})
	}
	return peers
}

// tokens lists the locks by their keys.
func tokens(t *testing.T, table *enqueue.Table) map[protocol.Key]uint64 {
	held := map[protocol.Key]uint64{}
	for filter := new(protocol.Filter); ; {
		page := testenv.Must(table.List(filter))
		for _, row := range page.Rows {
			if held[row.Key] != 0 {
				t.Fatalf("%v is held twice", row.Key)
			}
			held[row.Key] = row.Token
		}
		if filter.After = page.Next; len(page.Next) == 0 {
			return held
		}
	}
}

func TestEachLeaderHasExactlyWhatWasCommitted(t *testing.T) {
	peers, random := startPeers(t), rand.New(rand.NewPCG(9, 9))
	var committed, doubtful map[protocol.Key]uint64 // the second is from a round that failed
	var lastNumber uint64
	var away *peer
	for reign := range 12 {
		leader, l := lead(t, peers)
		table, b := l.Table(), &enqueue.Batch{Now: time.Now()}
		table.Start(b, 0, false)
		held := tokens(t, table)
		if l.Number() <= lastNumber || !maps.Equal(held, committed) && (doubtful == nil || !maps.Equal(held, doubtful)) {
			t.Fatalf("leadership %d, after %d, has %d locks, not the %d that were committed", l.Number(), lastNumber, len(held), len(committed))
		}
		committed, doubtful, lastNumber = maps.Clone(held), nil, l.Number()
		lease, err := table.Lookup(protocol.LeaseID{1})
		if err != nil {
			lease = testenv.Must(table.Open(b, enqueue.Terms{ID: protocol.LeaseID{1}, TTL: time.Hour}))
		}
		toggle := func(times int) {
			for range times {
				lock := client.Exclusive(strings.Repeat("n", 100), fmt.Sprint(random.IntN(500)))
				r := &enqueue.Request{Lease: lease, Owner: 1, Locks: []protocol.Lock{lock}}
				if held[lock.Key] == 0 {
					held[lock.Key] = testenv.Must(table.Lock(b, r))
				} else {
					testenv.Must(table.Unlock(b, r))
					delete(held, lock.Key)
				}
			}
		}
		// The rounds go on until a snapshot has been taken beside them.
		log := leader.node.Load().storage.log
		first, _ := log.Span()
		for round := 0; doubtful == nil; round++ {
			if toggle(random.IntN(10)); round == 3 && reign%4 == 1 {
				toggle(2 * maxPiece / 100)
			}
			if l.Commit() != nil {
				doubtful = maps.Clone(held)
				break
			}
			committed = maps.Clone(held)
			if now, _ := log.Span(); round > 40 && now > first {
				break
			}
		}
		if l.end(errDeposed); l.Commit() == nil {
			t.Fatal("a leadership that has ended commits")
		}
		toggle(20)
		l.End()

		if away != nil {
			away.start(t) // behind the snapshot
		}
		if away = nil; reign%3 == 0 {
			away = peers[random.IntN(len(peers))]
			away.stop(t)
		} else if reign%3 == 2 {
			leader.node.Load().StepDown()
		}
	}
}

func TestAnEpochOfAnEarlierLeadershipTakesNoEffect(t *testing.T) {
	c := content{table: enqueue.NewReplicated(enqueue.Limits{}, 1)}
	epoch := []byte{1, 1, 'k', 1, 'v'}
	for i, step := range []struct {
		entry
		loggedIn uint64
		want     error
	}{
		{entry{kind: entryBegin, term: 1}, 1, nil},
		{entry{entryLastPiece, 1, 1, epoch}, 2, errStale}, // queued until its member led again
		{entry{kind: entryBegin, term: 1}, 2, errStale},
		{entry{entryPiece, 1, 1, epoch[:2]}, 1, nil},
		{entry{kind: entryBegin, term: 2}, 2, nil},
		{entry{entryLastPiece, 2, 4, epoch[2:]}, 2, errStale}, // another leadership has come between
		{entry{entryLastPiece, 2, 5, []byte{0}}, 2, nil},
	} {
		if err := c.apply(&raft.Log{Index: uint64(i + 1), Term: step.loggedIn, Data: step.encode()}); !errors.Is(err, step.want) || len(c.values) > 0 {
			t.Fatalf("entry %d: %v, values %v", i+1, err, c.values)
		}
	}
	testenv.Check(t, c.apply(&raft.Log{Index: 8, Term: 2, Data: entry{entryLastPiece, 2, 7, epoch}.encode()}))
	if string(c.values["k"]) != "v" || c.leadership != 2 {
		t.Errorf("values %v in leadership %d", c.values, c.leadership)
	}
}

func FuzzSnapshotAndEntry(f *testing.F) {
	var packed bytes.Buffer
	testenv.Must(writeSnapshot(&packed, heading{index: 1, values: map[string][]byte{"k": {1}}}, enqueue.NewReplicated(enqueue.Limits{}, 1), func() error { return nil }))
	f.Add(packed.Bytes(), entry{entryLastPiece, 1, 0, []byte{1, 1, 'k', 1, 'v'}}.encode())
	f.Fuzz(func(t *testing.T, snapshot, data []byte) {
		c := content{table: enqueue.NewReplicated(enqueue.Limits{}, 1)}
		c.heading, _, _ = readSnapshot(bytes.NewReader(snapshot), c.table)
		if c.apply(&raft.Log{Index: 2, Term: 1, Data: data}) != nil {
			return
		}
		var again bytes.Buffer
		testenv.Must(writeSnapshot(&again, c.heading, c.table, func() error { return nil }))
		if h, _, err := readSnapshot(&again, enqueue.NewReplicated(enqueue.Limits{}, 1)); err != nil || !maps.EqualFunc(h.values, c.values, bytes.Equal) {
			t.Fatalf("the state does not survive a snapshot: %v", err)
		}
	})
}
