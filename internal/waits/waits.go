// Package waits has the two selects that background work needs again and again.
package waits

import (
	"context"
	"time"
)

// Sleep waits for a length of time or until ctx ends, and reports whether ctx still lasts.
func Sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Over reports, without waiting, whether a channel on which nobody sends has been closed.
func Over(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}
