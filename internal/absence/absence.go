// Package absence waits for a member that is connecting to the message server again.
package absence

import (
	"context"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
)

const (
	patience = 2 * time.Second // several times the longest pause between a client's attempts
	retry    = 25 * time.Millisecond
)

// Outwait repeats attempt, for a short while, as long as it reports that it reached
// nobody because the receiver is away. It fails only if ctx ends between two attempts.
func Outwait(ctx context.Context, attempt func() (away bool)) *protocol.CallError {
	for waited := time.Duration(0); attempt() && waited < patience; waited += retry {
		if !waits.Sleep(ctx, retry) {
			return protocol.Interrupted(ctx, false)
		}
	}
	return nil
}
