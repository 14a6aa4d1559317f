package client

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
)

// Types of the manager of daemons.
type (
	// DaemonError is every error of the manager. It matches one reason, and ErrDidNotRun or ErrMayHaveRun.
	DaemonError = protocol.DaemonError
	// DaemonInfo is a row of "weft daemons".
	DaemonInfo = protocol.DaemonInfo
	// DaemonPage is part of a listing of daemons.
	DaemonPage = protocol.DaemonPage
	// DaemonDetails is a row with the daemon's parameters, saved state, timers and topics.
	DaemonDetails = protocol.DaemonDetails
	// DaemonFailure is an error of a daemon.
	DaemonFailure = protocol.DaemonFailure
	// ParkedMessage is a message or a timer that has failed three times.
	ParkedMessage = protocol.ParkedMessage
	// ParkedPage is part of a listing of parked messages.
	ParkedPage = protocol.ParkedPage
)

// Why a request about a daemon failed, for errors.Is. One that was cancelled
// or ran out of time matches the error of package context.
const (
	ErrDaemonUnknown     = protocol.DaemonUnknown        // there is no such class, daemon or parked message
	ErrDaemonBadInput    = protocol.DaemonBadInput       // a name or a message is malformed
	ErrDaemonTooLarge    = protocol.DaemonTooLarge       // a message, the parameters or the saved state exceed their limit
	ErrDaemonForbidden   = protocol.DaemonForbidden      // the token does not allow this
	ErrDaemonUnavailable = protocol.DaemonUnavailable    // central services, their database or the class's workers are away
	ErrDaemonRejected    = protocol.DaemonRejected       // the class's accept event refused the start
	ErrServerShutdown    = protocol.DaemonServerShutdown // the instance that would run the daemon is stopping
	ErrSystemShutdown    = protocol.DaemonSystemShutdown // the system is stopping
	ErrTooManyDaemons    = protocol.DaemonTooMany        // the system has as many daemons as it may
	ErrDaemonExists      = protocol.DaemonExists         // the class has a daemon of that name
	ErrMailboxFull       = protocol.DaemonFull           // try again later
	ErrDaemonStopping    = protocol.DaemonStopping       // the daemon takes no more messages
	ErrDaemonFailed      = protocol.DaemonFailed         // the event failed; an asked message is then parked
	ErrDaemonKeyReused   = protocol.DaemonKeyReused      // the idempotency key came with another request
)

// A request that comes too early is repeated for a while, as workers that have just begun to serve take a moment to report.
const (
	earlyPatience = 2 * time.Second
	earlyPause    = 20 * time.Millisecond
)

// DaemonTransport carries the manager's requests. Central services have one of their own.
type DaemonTransport interface {
	Do(ctx context.Context, request protocol.DaemonRequest) protocol.DaemonOutcome
}

// Daemons is the manager of daemons. It is safe for concurrent use. Its requests name
// the tenant and user of WithUser, and take effect once even if a connection breaks.
//
// A class is written CLASS, or APP:CLASS where several applications have one of that name.
// A daemon's address is its ID or, if it has a name, CLASS/NAME.
type Daemons struct {
	transport DaemonTransport
	key       string
}

// NewDaemons returns a manager on a transport. Programs use Client.Daemons.
func NewDaemons(transport DaemonTransport) *Daemons { return &Daemons{transport: transport} }

// WithKey returns a manager for one change that may be repeated, also by another process
// with the same token. For ten minutes, a repeat takes no effect and gets the first's outcome.
func (m *Daemons) WithKey(idempotencyKey string) *Daemons {
	return &Daemons{m.transport, idempotencyKey}
}

// Do makes one request as it is, so a manager is a transport too.
func (m *Daemons) Do(ctx context.Context, request protocol.DaemonRequest) protocol.DaemonOutcome {
	return m.transport.Do(ctx, request)
}

func (m *Daemons) do(ctx context.Context, request protocol.DaemonRequest) (outcome protocol.DaemonOutcome, err error) {
	caller := CallerOf(ctx)
	request.Key, request.Tenant, request.User, request.Trace = m.key, caller.Tenant, caller.User, TraceOf(ctx)
	if failure := request.Check(); failure != nil {
		return outcome, failure
	}
	for waited := time.Duration(0); ctx.Err() == nil; waited += earlyPause {
		if outcome = m.transport.Do(ctx, request); outcome.Err == nil {
			return outcome, nil
		} else if !outcome.Err.Early || waited >= earlyPatience {
			return outcome, outcome.Err
		}
		if !waits.Sleep(ctx, earlyPause) {
			return outcome, outcome.Err
		}
	}
	return outcome, protocol.DaemonInterruption(ctx, false).Err
}

func (m *Daemons) carry(ctx context.Context, request protocol.DaemonRequest, message pcp.Message) (_ protocol.DaemonOutcome, err error) {
	if request.Data, err = message.Marshal(); err != nil {
		failure := protocol.DaemonErrorf(ErrDaemonBadInput, "%v", err)
		failure.Cause = err
		return protocol.DaemonOutcome{}, failure
	}
	return m.do(ctx, request)
}

func daemonListing[T any](ctx context.Context, m *Daemons, request protocol.DaemonRequest) (listing T, err error) {
	outcome, err := m.do(ctx, request)
	if err == nil {
		err = json.Unmarshal(outcome.Data, &listing)
	}
	return listing, err
}

// DaemonOptions are what a daemon starts with.
type DaemonOptions struct {
	Name   string // optional; no two daemons of a class have the same
	Params pcp.Message
}

// Start starts a daemon, and returns once its class has accepted it and that is durable.
// With ErrDaemonExists it also returns the daemon that has the name.
func (m *Daemons) Start(ctx context.Context, class string, options DaemonOptions) (*Daemon, error) {
	outcome, err := m.carry(ctx, protocol.DaemonRequest{Op: protocol.DaemonOpStart, Target: class, Name: options.Name}, options.Params)
	if err != nil && (outcome.Err == nil || outcome.Err.Reason != ErrDaemonExists) {
		return nil, err
	}
	return NewDaemons(m.transport).Daemon(outcome.ID), err
}

// Attach returns the daemon at an address, if there is one.
func (m *Daemons) Attach(ctx context.Context, address string) (*Daemon, error) {
	outcome, err := m.do(ctx, protocol.DaemonRequest{Op: protocol.DaemonOpFind, Target: address})
	if err != nil {
		return nil, err
	}
	return m.Daemon(outcome.ID), nil
}

// Daemon is Attach without the round trip: each request finds out whether the daemon exists.
func (m *Daemons) Daemon(address string) *Daemon { return &Daemon{m, address} }

// DaemonFilter selects daemons. The zero value selects all.
type DaemonFilter struct {
	App, Class string
	After      uint64 // the Next of the page before
	Limit      int    // of a page; at most 1,000, which is the default
}

// List returns one page of daemons, the oldest first.
func (m *Daemons) List(ctx context.Context, filter DaemonFilter) (page DaemonPage, err error) {
	outcome, err := m.do(ctx, protocol.DaemonRequest{Op: protocol.DaemonOpList, Target: filter.Class, Name: filter.App,
		After: filter.After, Limit: max(0, filter.Limit), Data: []byte(protocol.DaemonPageInFields)})
	if err == nil {
		err = page.Unmarshal(outcome.Data)
	}
	return page, err
}

// All yields the daemons, page after page.
func (m *Daemons) All(ctx context.Context, filter DaemonFilter) iter.Seq2[DaemonInfo, error] {
	return pagesAhead(ctx, filter.After, func(ctx context.Context, after uint64) ([]DaemonInfo, uint64, error) {
		page, err := m.List(ctx, DaemonFilter{App: filter.App, Class: filter.Class, After: after, Limit: filter.Limit})
		return page.Daemons, page.Next, err
	})
}
