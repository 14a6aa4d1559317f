package protocol

import (
	"context"
	"fmt"
	"strings"

	"github.com/weft/weft/internal/wire"
)

// DaemonReason is why a request about a daemon failed. errors.Is(err, reason) tests for it.
type DaemonReason uint8

// The reasons.
const (
	DaemonUnknown        DaemonReason = 1  // there is no such class, daemon or parked message
	DaemonBadInput       DaemonReason = 2  // a name or a message is malformed
	DaemonTooLarge       DaemonReason = 3  // a message, the parameters or the saved state exceed their limit
	DaemonForbidden      DaemonReason = 4  // the token does not allow this
	DaemonUnavailable    DaemonReason = 5  // central services, their database or the class's workers are away
	DaemonRejected       DaemonReason = 6  // the class's accept event refused the start
	DaemonServerShutdown DaemonReason = 7  // the instance that would run it is stopping
	DaemonSystemShutdown DaemonReason = 8  // the system is stopping
	DaemonTooMany        DaemonReason = 9  // the system has as many daemons as it may
	DaemonExists         DaemonReason = 10 // the class has a daemon of that name
	DaemonFull           DaemonReason = 11 // the mailbox is full
	DaemonStopping       DaemonReason = 12 // the daemon takes no more messages
	DaemonFailed         DaemonReason = 13 // the event failed; an asked message is then parked
	DaemonInterrupted    DaemonReason = 14 // the caller's context ended
	DaemonKeyReused      DaemonReason = 15 // an idempotency key came with another request
)

var daemonReasonNames = [...]string{"unknown failure", "unknown name", "bad input", "too large", "forbidden", "unavailable",
	"rejected", "server shutting down", "system shutting down", "too many daemons", "name taken", "mailbox full",
	"stopping", "event failed", "interrupted", "idempotency key reused"}

func (r DaemonReason) Error() string {
	if int(r) >= len(daemonReasonNames) {
		r = 0
	}
	return daemonReasonNames[r]
}

// DaemonError is the failure of a request about a daemon. It matches its
// Reason, and one of ErrDidNotRun and ErrMayHaveRun.
type DaemonError struct {
	Reason     DaemonReason
	MayHaveRun bool
	Message    string
	// Early says that the same request may succeed in a moment, as when workers are just starting.
	Early bool
	// Cause is the error of the caller's context. It does not travel.
	Cause error
}

// DaemonErrorf returns the error of a request that took no effect.
func DaemonErrorf(reason DaemonReason, format string, args ...any) *DaemonError {
	return &DaemonError{Reason: reason, Message: Shorten(fmt.Sprintf(format, args...), MaxDaemonReason)}
}

// Shorten returns valid UTF-8 of at most limit bytes, which ends in "..." if text was cut.
func Shorten(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit-3] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

func (e *DaemonError) Error() string {
	if e.MayHaveRun && e.Reason != DaemonFailed {
		return e.Message + "; the request may have taken effect"
	}
	return e.Message
}

// Unwrap returns the reason, the outcome and the cause.
func (e *DaemonError) Unwrap() []error {
	kinds := []error{e.Reason, ErrDidNotRun}
	if e.MayHaveRun {
		kinds[1] = ErrMayHaveRun
	}
	if e.Cause != nil {
		kinds = append(kinds, e.Cause)
	}
	return kinds
}

func (e *DaemonError) code(c *wire.Codec) {
	wire.Number(c, &e.Reason)
	wire.Bool(c, &e.MayHaveRun)
	wire.Text(c, &e.Message)
	wire.Bool(c, &e.Early)
}

// DaemonInterruption is the outcome of a request whose context has ended.
func DaemonInterruption(ctx context.Context, mayHaveRun bool) DaemonOutcome {
	failure := DaemonErrorf(DaemonInterrupted, "%v", context.Cause(ctx))
	failure.MayHaveRun, failure.Cause = mayHaveRun, ctx.Err()
	return DaemonOutcome{Err: failure}
}
