package enqueue

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

// Had any of these calls wanted the mutex, the test would never end.
func TestOneExactKeyNeedsNoMutex(t *testing.T) {
	table, b := started(), newBatch()
	l, other := open(table, "a", time.Second), open(table, "b", time.Second)
	testenv.Must(table.Lock(b, request(other, 1, "E:n/_/elsewhere", "E:n/contended/x")))
	waiting := request(other, 2, "E:n/contended/x")
	waiting.Wait = actor("b")
	if _, err := table.Lock(b, waiting); !errors.Is(err, ErrWaiting) {
		t.Fatal(err)
	}
	table.mutex.Lock()
	defer table.mutex.Unlock()
	for i := range 1000 {
		r := request(testenv.Must(table.Lookup(l.ID)), uint64(i), fmt.Sprintf("%c:n/%d/x", "SEXO"[i%4], i))
		r.Call = Call{Stream: 1, Seq: uint64(i + 1)}
		testenv.Must(table.Lock(b, r))
	}
	check(t, table.Renew(l))
	for i := range 1000 {
		release := []func(*Batch, *Request) (uint64, error){table.Unlock, table.UnlockAll, table.CloseOwner}[i%3]
		if released := testenv.Must(release(b, request(l, uint64(i), fmt.Sprintf("%c:n/%d/x", "SEXO"[i%4], i)))); released != 1 {
			t.Fatalf("lock %d: released %d", i, released)
		}
	}
	if len(drain(table)) == 0 {
		t.Fatal("nothing was logged")
	}
}

type mailbox chan protocol.Reply

func (m mailbox) Deliver(reply protocol.Reply) { m <- reply }

func deliver(b *Batch) {
	for _, notice := range b.Notices {
		notice.To.Deliver(notice.Reply)
	}
	b.Notices = nil
}

// cell is one exact key as its holders see it.
type cell struct {
	holders     atomic.Int64 // readers, or -1
	last, write atomic.Uint64
}

func raise(v *atomic.Uint64, to uint64) {
	for old := v.Load(); old < to; old = v.Load() {
		v.CompareAndSwap(old, to)
	}
}

func (c *cell) enter(shares bool, token uint64) bool {
	defer raise(&c.last, token)
	if shares {
		return c.holders.Add(1) > 0 && token > c.write.Load()
	}
	defer raise(&c.write, token)
	return c.holders.CompareAndSwap(0, -1<<30) && token > c.last.Load()
}

func (c *cell) leave(shares bool) {
	if shares {
		c.holders.Add(-1)
	} else {
		c.holders.Store(0)
	}
}

// Both paths race here, beside snapshots, listings and pruning.
func TestRacingRequestsExcludeEachOther(t *testing.T) {
	t.Run("small table", raceRequests)
	shortenTurns(t)
	t.Run("surveys", raceRequests)
}

func raceRequests(t *testing.T) {
	const side, workers, rounds = 6, 6, 1000
	var cells [side][side]cell
	table := started()
	leases := []*Lease{open(table, "a", time.Hour), open(table, "b", time.Hour), open(table, "c", time.Hour), open(table, "d", time.Hour)}
	var running sync.WaitGroup
	var active atomic.Int32
	active.Store(workers)
	for worker := range uint64(workers) {
		running.Go(func() {
			defer active.Add(-1)
			random, b, answers, l := rand.New(rand.NewPCG(worker, 1)), newBatch(), make(mailbox, 1), leases[worker%4]
			b.Recycler, b.Pause = new(Recycler), runtime.Gosched
			for round := range rounds {
				table.Recycle(b.Recycler)
				table.Recycle(b.Recycler)
				x, y, shares := random.IntN(side+1), random.IntN(side+1), random.IntN(3) == 0
				field := func(i int) string { return "012345_"[i : i+1] }
				r := request(l, worker, fmt.Sprintf("%s:n/%s/%s", map[bool]string{true: "S", false: "E"}[shares], field(x), field(y)))
				if r.Call.Stream = uint32(worker + 1); random.IntN(2) == 0 {
					r.Wait = answers
				}
				key := []byte(r.Locks[0].Key)
				table.Warm([][]byte{key, key[:round%len(key)], key[round%len(key):]})
				token, err := table.Lock(b, r)
				if deliver(b); errors.Is(err, ErrWaiting) {
					token = (<-answers).Value
				} else if err != nil {
					continue
				}
				covered := func(visit func(*cell)) {
					for i := range side * side {
						if (x == side || x == i/side) && (y == side || y == i%side) {
							visit(&cells[i/side][i%side])
						}
					}
				}
				covered(func(c *cell) {
					if !c.enter(shares, token) {
						t.Errorf("%v was granted with token %d beside or below another", r.Locks[0].Key, token)
					}
				})
				// Keys that come and go in runs make forks to prune; the last run stays.
				testenv.Must(table.Lock(b, request(l, worker+workers, fmt.Sprintf("E:m/%d/%d/%d", worker, round/40, round))))
				if round%40 == 0 {
					testenv.Must(table.UnlockAll(b, request(l, worker+workers)))
				}
				covered(func(c *cell) { c.leave(shares) })
				testenv.Must(table.Unlock(b, r))
				deliver(b)
			}
		})
	}
	var log, compacted []byte
	for turn := 0; active.Load() > 0; turn++ {
		records := drain(table)
		if log, compacted = append(log, records...), append(compacted, records...); turn%8 == 0 {
			compacted = snapshot(table)
		}
		table.Tidy(newBatch())
		allRows(table, protocol.Filter{Limit: 50})
		runtime.Gosched()
	}
	running.Wait()
	records := drain(table)
	checkRebuilds(t, table, "the log", append(log, records...))
	checkRebuilds(t, table, "a snapshot taken under load", append(compacted, records...))
}
