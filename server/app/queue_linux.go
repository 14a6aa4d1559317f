package app

import (
	"context"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/worker"
)

// followQueueSizes returns the configured parallel counts, and has later ones applied as they come.
func followQueueSizes(ctx context.Context, s *queueSet) (control.QueueSizes, error) {
	if !worker.Supervised() {
		return nil, nil
	}
	worker.Answer(control.AskResize, control.JSON(func(sizes control.QueueSizes) (resized control.Resized, _ error) {
		if err := s.resize(s.running, sizes); err != nil {
			resized.Failure = err.Error()
		}
		resized.Queues = s.declarations()
		return resized, nil
	}))
	sizes, _, err := worker.Ask[control.QueueSizes](ctx, control.AskQueueSizes, struct{}{})
	return sizes, err
}
