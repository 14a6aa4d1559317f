package slotpool

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

type connection struct{ users atomic.Int32 }

func TestValuesAreNeitherSharedNorLeakedThroughResizes(t *testing.T) {
	var open atomic.Int32
	pool := Pool[*connection]{
		Create: func(context.Context) (*connection, error) {
			open.Add(1)
			return new(connection), nil
		},
		Remove: func(c *connection) {
			if open.Add(-1); c.users.Add(1) != 1 {
				t.Error("a value was removed twice, or while it was lent")
			}
		},
	}
	testenv.Must(pool.Resize(t.Context(), 2))
	var users sync.WaitGroup
	for range 6 {
		users.Go(func() {
			for c, err := pool.Get(t.Context()); !errors.Is(err, ErrClosed); c, err = pool.Get(t.Context()) {
				if c.users.Add(1) != 1 {
					t.Error("a value was lent twice, or after its removal")
				}
				c.users.Add(-1)
				pool.Put(c)
			}
		})
	}
	for i := range 2000 {
		testenv.Must(pool.Resize(t.Context(), 1+i*7%5))
	}
	testenv.Must(pool.Resize(t.Context(), 0))
	if users.Wait(); open.Load() != 0 {
		t.Errorf("%d values are left", open.Load())
	}
}

func TestAFailedResizeKeepsWhatItMade(t *testing.T) {
	made, refusal := 0, errors.New("too many connections")
	pool := Pool[int]{Create: func(context.Context) (int, error) {
		if made++; made > 2 {
			return 0, refusal
		}
		return made, nil
	}}
	if size, err := pool.Resize(t.Context(), 5); size != 2 || !errors.Is(err, refusal) {
		t.Fatalf("got %d, %v", size, err)
	}
	testenv.Must(pool.Get(t.Context()))
	testenv.Must(pool.Get(t.Context()))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := pool.Get(ended); !errors.Is(err, context.Canceled) {
		t.Errorf("a third value: %v", err)
	}
}

func TestACreateThatHangsHoldsUpNoShrinkingAndLeaksNothing(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	answer, removed := make(chan int), make(chan int)
	pool := Pool[int]{
		Create: func(context.Context) (int, error) {
			giveUp()
			return <-answer, nil
		},
		Remove: func(value int) { removed <- value },
	}
	if size, err := pool.Resize(ctx, 2); size != 0 || !errors.Is(err, context.Canceled) {
		t.Fatalf("got %d, %v", size, err)
	}
	testenv.Must(pool.Resize(ctx, 0))
	if answer <- 7; <-removed != 7 {
		t.Error("the late value was not removed")
	}
	close(answer)
	if size, err := pool.Resize(t.Context(), 2); size != 2 || err != nil {
		t.Errorf("got %d, %v", size, err)
	}
}
