package invalidation

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/weft/weft/shm"
)

// maxUnanswered is far above the requests that a worker serves at once.
const maxUnanswered = 4096

// Outbox takes a worker's invalidations of one cache to its controller, however long that takes to answer.
type Outbox struct {
	deliver      func(keys []shm.KeyDigest) error
	unanswered   chan struct{}
	owesClearing atomic.Bool
}

// NewOutbox is given what asks the controller and waits for its answer. No keys stand for all.
func NewOutbox(deliver func(keys []shm.KeyDigest) error) *Outbox {
	return &Outbox{deliver: deliver, unanswered: make(chan struct{}, maxUnanswered)}
}

// Send loses no invalidation: ctx bounds only the wait, and a clearing stands for what is over a limit.
func (o *Outbox) Send(ctx context.Context, keys []shm.KeyDigest) error {
	if len(keys) > MaxKeys {
		keys = nil
	}
	select {
	case o.unanswered <- struct{}{}:
	default:
		if !o.owesClearing.Swap(true) {
			go o.clearInTurn()
		}
		return fmt.Errorf("%d invalidations wait for the controller already", maxUnanswered)
	}
	answer := make(chan error, 1)
	go func() {
		answer <- o.deliver(keys)
		<-o.unanswered
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (o *Outbox) clearInTurn() {
	o.unanswered <- struct{}{}
	o.owesClearing.Store(false) // first, as this clearing does not stand for a later refusal
	_ = o.deliver(nil)          // the controller makes up for its own failures
	<-o.unanswered
}
