package app

import (
	"context"
	"sync"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/worker"
)

// followQueueSizes returns the configured parallel counts, and has later ones applied as they come.
func followQueueSizes(ctx context.Context, s *queueSet) (control.QueueSizes, error) {
	if !worker.Supervised() {
		return nil, nil
	}
	var latest latestResize
	worker.Answer(control.AskResize, control.JSON(func(order control.Resize) (resized control.Resized, _ error) {
		ctx, end := context.WithCancel(s.running)
		defer end()
		latest.consider(order.Serial, end)
		if err := s.resize(ctx, order.Sizes); err != nil {
			resized.Failure = err.Error()
		}
		resized.Queues = s.declarations()
		return resized, nil
	}))
	sizes, _, err := worker.Ask[control.QueueSizes](ctx, control.AskQueueSizes, struct{}{})
	return sizes, err
}

// latestResize ends all orders but the newest, in whatever order their goroutines run.
type latestResize struct {
	mu     sync.Mutex
	serial int
	end    context.CancelFunc
}

func (l *latestResize) consider(serial int, end context.CancelFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if serial > l.serial {
		l.serial, l.end, end = serial, end, l.end
	}
	if end != nil {
		end()
	}
}
