//go:build !linux

package app

import (
	"context"

	"github.com/weft/weft/server/internal/control"
)

func followQueueSizes(context.Context, *queueSet) (control.QueueSizes, error) { return nil, nil }
