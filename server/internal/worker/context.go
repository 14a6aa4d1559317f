//go:build linux

package worker

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/lockwait"
	"github.com/weft/weft/internal/tracekey"
)

// requestContext is a request's context. Many handlers never look at theirs, so
// the real one is made on first use.
type requestContext struct {
	exchange *exchange
	real     atomic.Pointer[cancellable]
	ended    atomic.Bool
}

type cancellable struct {
	context.Context
	cancel context.CancelFunc
}

type exchangeKey struct{}

func (c *requestContext) get() context.Context {
	if made := c.real.Load(); made != nil {
		return made.Context
	}
	x, made := c.exchange, new(cancellable)
	switch base := x.link.worker.base; {
	case x.call == nil:
		made.Context, made.cancel = context.WithCancel(context.WithValue(base, http.LocalAddrContextKey, socketAddr(x.head.Local)))
	case x.call.deadline.IsZero():
		made.Context, made.cancel = context.WithCancel(base)
	default:
		made.Context, made.cancel = context.WithDeadline(base, x.call.deadline)
	}
	// end stores before it loads, so one of the two cancels.
	if !c.real.CompareAndSwap(nil, made) || c.ended.Load() {
		made.cancel()
	}
	return c.real.Load().Context
}

func (c *requestContext) end() {
	c.ended.Store(true)
	if made := c.real.Load(); made != nil {
		made.cancel()
	}
}

func (c *requestContext) Deadline() (time.Time, bool) {
	deadline, ok := c.exchange.link.worker.base.Deadline()
	if call := c.exchange.call; call != nil && !call.deadline.IsZero() && (!ok || call.deadline.Before(deadline)) {
		return call.deadline, true
	}
	return deadline, ok
}

func (c *requestContext) Err() error {
	if c.real.Load() == nil && !c.ended.Load() && c.exchange.link.worker.base.Err() == nil {
		if deadline, _ := c.Deadline(); !passed(deadline) {
			return nil
		}
	}
	return c.get().Err()
}

func (c *requestContext) Done() <-chan struct{} { return c.get().Done() }
func (c *requestContext) String() string        { return "weft request context" }

func (c *requestContext) Value(key any) any {
	if key == (exchangeKey{}) {
		return c.exchange
	}
	if key == (lockwait.Key{}) && c.exchange.link.timed {
		return &c.exchange.times.waited().locks
	}
	if key == (tracekey.Key{}) {
		if trace := traceInFields(c.exchange.head.Fields); trace.Valid() {
			return trace
		}
		return c.exchange.link.worker.base.Value(key)
	}
	return c.get().Value(key)
}

// ProxyTLVs returns the TLVs of the PROXY header of a request's connection, as they were sent.
func ProxyTLVs(ctx context.Context) string {
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		return x.head.ProxyTLVs
	}
	return ""
}

func socketAddr(text string) net.Addr {
	if address, err := netip.ParseAddrPort(text); err == nil {
		return net.TCPAddrFromAddrPort(address)
	}
	return &net.UnixAddr{Name: text, Net: "unix"}
}
