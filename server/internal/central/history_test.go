package central_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
)

var histories = flag.Uint64("histories", 6, "how many random histories to check")

var lockModel = porcupine.Model{
	Init:  func() any { return model{map[modelLock]modelCounts{}, map[modelLock]uint64{}} },
	Step:  func(state, op, got any) (bool, any) { return state.(model).step(op.(operation), got.(result)) },
	Equal: func(a, b any) bool { return a.(model).equal(b.(model)) },
}

// caller makes random requests, one at a time, and records them.
type caller struct {
	tb      testing.TB
	ctx     context.Context
	name    string
	client  *client.Client
	owner   *client.Owner
	random  *rand.Rand
	clock   *atomic.Int64
	asked   []protocol.Lock
	history []porcupine.Operation
}

func (c *caller) record(op operation, run func() (uint64, error)) {
	called := c.clock.Add(1)
	value, err := run()
	refusal, ok := errors.AsType[*protocol.Error](err)
	if err != nil && (!ok || c.ctx.Err() != nil) {
		c.tb.Errorf("%+v: %v", op, err)
	}
	c.history = append(c.history, porcupine.Operation{Input: op, Output: result{value, refusal}, Call: called, Return: c.clock.Add(1)})
}

func (c *caller) randomLocks() (locks []protocol.Lock) {
	e := client.Exclusive
	keys := []client.Request{e("n", "1", "a"), e("n", "1", "b"), e("n", "2", "a"), e("n", "2", "b"), e("m", ""), e("m", "*"),
		e("n", "1"), e("n").Any().Field("a"), e("m").Any()}
	for range 1 + c.random.IntN(5)/3*c.random.IntN(3) {
		lock := keys[min(c.random.IntN(len(keys)), c.random.IntN(2*len(keys)))].In(protocol.Scope(c.random.IntN(3)))
		lock.Mode, lock.Test = protocol.Mode("SSSEEXOOO"[c.random.IntN(9)]), c.random.IntN(10) == 0
		if last := len(c.asked) - 1; last >= 0 && c.asked[last].Mode == 'O' && c.random.IntN(2) == 0 {
			lock.Key, lock.Mode = c.asked[last].Key, 'R'
		}
		locks, c.asked = append(locks, lock), append(c.asked, lock)
	}
	return locks
}

func (c *caller) step() {
	switch choice := c.random.IntN(20); {
	case choice < 11 || len(c.asked) == 0:
		op, ask := operation{verb: "try", owner: c.name, locks: c.randomLocks()}, c.owner.TryLock
		if choice < 3 {
			op.verb, ask = "lock", c.owner.Lock
		}
		c.record(op, func() (uint64, error) {
			lock, err := ask(c.ctx, op.locks...)
			if err != nil {
				return 0, err
			}
			return lock.Token(), nil
		})
	case choice < 15:
		locks := c.asked[max(0, len(c.asked)-1-c.random.IntN(3)):]
		c.release("unlock", slices.Clone(locks), func(ctx context.Context) (int, error) { return c.owner.Unlock(ctx, locks...) })
	case choice < 16:
		c.release("rollback", nil, c.owner.Rollback)
	case choice < 17:
		c.handOver()
	default:
		c.release("unlockall", nil, c.owner.UnlockAll)
	}
}

func (c *caller) release(verb string, locks []protocol.Lock, run func(context.Context) (int, error)) {
	c.releaseAs(operation{verb: verb, owner: c.name, locks: locks}, run)
}

func (c *caller) releaseAs(op operation, run func(context.Context) (int, error)) {
	c.record(op, func() (uint64, error) {
		count, err := run(c.ctx)
		return uint64(count), err
	})
}

func (c *caller) handOver() {
	var heir string
	var adopted *client.Lock
	c.record(operation{verb: "handover", owner: c.name, other: c.name + " heir"}, func() (_ uint64, err error) {
		heir, err = c.owner.HandOver(c.ctx, time.Minute)
		return 0, err
	})
	c.record(operation{verb: "adopt", owner: c.name + " heir", other: c.name + " adopter"}, func() (_ uint64, err error) {
		if adopted, err = c.client.Adopt(c.ctx, heir); err != nil {
			return 0, err
		}
		return adopted.Token(), nil
	})
	if adopted != nil {
		c.releaseAs(operation{verb: "unlockall", owner: c.name + " adopter"}, adopted.Owner().UnlockAll)
	}
}

// ballast takes locks that conflict with none of the callers', but make a wildcard's search a long one.
func ballast(tb testing.TB, c *client.Client) {
	for part := range 3 {
		var locks []client.Request
		for i := range protocol.MaxRequestLocks {
			locks = append(locks, client.Exclusive("n", fmt.Sprint(part, "-", i), "ballast"))
		}
		testenv.Must(c.Lock(patient(tb), locks...))
	}
}

// Callers wait without a time limit, so a missed deadlock fails this test too.
func TestRandomHistoriesAreLinearizable(t *testing.T) {
	const callers, steps = 6, 250
	for seed := range *histories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := start(t, func(o *central.Options) { o.CompactAbove, o.Logger = 1, slog.New(slog.DiscardHandler) })
			if seed%2 == 1 {
				ballast(t, s.dial())
			}
			flaky := new(network)
			clients := []*client.Client{s.dial(), s.dial(), s.dial(), s.dial(flaky.option())}
			var clock atomic.Int64
			var running sync.WaitGroup
			all := make([]*caller, callers)
			for i := range all {
				c := clients[i%len(clients)]
				all[i] = &caller{tb: t, ctx: patient(t), name: fmt.Sprint(i), client: c, owner: c.NewOwner(""),
					random: rand.New(rand.NewPCG(seed, uint64(i))), clock: &clock}
				running.Go(func() {
					for range steps {
						all[i].step()
					}
					all[i].release("unlockall", nil, all[i].owner.UnlockAll)
				})
			}
			for part, fault := range []func(){s.restart, flaky.reset, s.restart, flaky.reset, s.restart} {
				testenv.Eventually(t, "progress", func() bool { return clock.Load() > int64(part+1)*callers*steps/3 })
				fault()
			}
			running.Wait()
			var history []porcupine.Operation
			for _, c := range all {
				history = append(history, c.history...)
			}
			if verdict, info := porcupine.CheckOperationsVerbose(lockModel, history, testenv.Patience); verdict != porcupine.Ok {
				t.Errorf("the history is %s", verdict)
				logImpasse(t, history, info)
			}
		})
	}
}

// logImpasse shows the end of the longest order that the model accepts, and the operations that could not follow.
func logImpasse(t *testing.T, history []porcupine.Operation, info porcupine.LinearizationInfo) {
	longest := slices.MaxFunc(info.PartialLinearizations()[0], func(a, b []int) int { return len(a) - len(b) })
	last := history[longest[len(longest)-1]]
	for i, op := range history {
		if place := slices.Index(longest, i); place >= len(longest)-8 || place < 0 && op.Call < last.Return+4 {
			t.Logf("place %d, from %d to %d: %v gave %d, %v", place, op.Call, op.Return, op.Input, op.Output.(result).value, op.Output.(result).err)
		}
	}
}

func TestTheModelRejectsWhatMustNotHappen(t *testing.T) {
	try := func(owner string) operation {
		return operation{verb: "try", owner: owner, locks: []protocol.Lock{order}}
	}
	_, holding := lockModel.Init().(model).step(try("a"), result{value: 5})
	_, released := holding.step(operation{verb: "unlockall", owner: "a"}, result{value: 1})
	refused := result{err: &protocol.Error{Code: protocol.CodeConflict, Holder: &protocol.LockRow{Key: order.Key, Mode: 'E', Token: 5}}}
	accepts := func(m model, got result) bool { ok, _ := m.step(try("b"), got); return ok }
	if accepts(holding, result{value: 6}) || accepts(released, result{value: 5}) || accepts(released, refused) {
		t.Error("the model accepts two holders, a token that does not rise, or a refusal without cause")
	}
	_, again := holding.step(try("a"), result{value: 6})
	adopts := func(token uint64) bool {
		ok, _ := again.step(operation{verb: "adopt", owner: "a", other: "b"}, result{value: token})
		return ok
	}
	if adopts(5) || !adopts(7) {
		t.Error("the model does not want an adopter's token to rise")
	}
	if !accepts(holding, refused) || !accepts(released, result{value: 6}) {
		t.Error("the model rejects a right answer")
	}
}
