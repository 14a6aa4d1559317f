package daemonhost

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime/debug"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

// longestOverrun is how long a cancelled event may take to return, unless its class's limit is shorter.
const longestOverrun = 10 * time.Second

// run runs one event and reports on it. It releases the host's mutex meanwhile.
func (s *seat) run(event *protocol.DaemonEvent, now time.Time) {
	h, l := s.host, s.life
	t := &Turn{Event: event, life: l, result: protocol.DaemonResult{
		ID: s.id, Token: s.token, Verdict: protocol.DaemonDone, Kind: event.Kind, Number: event.Number}}
	t.Context, t.cancel = context.WithCancelCause(client.WithTrace(h.contextOf(t.From()), event.Trace))
	s.turn = t
	h.watch(s, now.Add(l.limit()))
	h.beginEvent(s, now)
	h.mutex.Unlock()

	var failure *protocol.DaemonFailure
	returned := false
	defer func() {
		if !returned {
			failure = panicked(recover())
		}
		t.ended.Store(true)
		took := time.Since(now)
		h.mutex.Lock()
		h.endEvent(s, took)
		s.conclude(t, failure)
	}()
	if l.object == nil {
		l.object = l.class.New()
	}
	err := l.object(t)
	if err == nil {
		err = t.seal()
	}
	if err != nil {
		failure = newFailure(protocol.DaemonFailureReturned, err.Error(), "")
	}
	returned = true
}

func (l *life) limit() time.Duration {
	if l.class.LimitOf != nil {
		return l.class.LimitOf(l.Name)
	}
	return l.class.Limit
}

// contextOf returns the values of an event's context. Events in a row mostly have one caller.
func (h *Host) contextOf(from protocol.DaemonCaller) context.Context {
	caller := client.Caller{Token: from.Token, Tenant: from.Tenant, User: from.User}
	if h.values == nil || client.CallerOf(h.values) != caller {
		h.values = client.WithCaller(context.Background(), caller)
	}
	return h.values
}

func newFailure(code protocol.DaemonFailureCode, reason, stack string) *protocol.DaemonFailure {
	return &protocol.DaemonFailure{Code: code,
		Reason: protocol.Shorten(reason, protocol.MaxDaemonReason), Stack: protocol.Shorten(stack, protocol.MaxDaemonStack)}
}

func panicked(value any) *protocol.DaemonFailure {
	reason := fmt.Sprint("panic: ", value)
	if value == nil {
		reason = "the event called runtime.Goexit"
	}
	return newFailure(protocol.DaemonFailurePanic, reason, string(debug.Stack()))
}

func (s *seat) conclude(t *Turn, failure *protocol.DaemonFailure) {
	interrupted := context.Cause(t.Context)
	s.turn = nil
	s.host.unwatch(s)
	t.cancel(errTurnOver)
	if t.stuck {
		s.host.working++
	}
	switch {
	case t.expired: // it has been reported
	case failure != nil && interrupted != nil: // not the daemon's fault, and the event comes again
	case failure != nil:
		s.fail(t, failure)
	default:
		s.host.sprint.hold(s.link, &t.result)
		if !t.result.EndsRun() {
			t.life.advance(&t.result)
			return
		}
	}
	s.close()
}

func (l *life) advance(result *protocol.DaemonResult) {
	l.Version, l.begun = l.Version+1, result.Kind != protocol.DaemonEventAccept
	if len(result.Saved) > 0 {
		l.Saved = result.Saved
	}
}

func (s *seat) fail(t *Turn, failure *protocol.DaemonFailure) {
	if failure.Stack != "" {
		log.Printf("weft: the %v event of the daemon %s (%s) failed: %q\n%s", t.Event.Kind, s.id, t.life.Class, failure.Reason, failure.Stack)
	}
	s.host.sprint.send(s.link, &protocol.DaemonResult{ID: s.id, Token: s.token, Verdict: protocol.DaemonFaulted,
		Kind: t.Event.Kind, Number: t.Event.Number, Failure: failure})
}

// expire fails an event that has reached its limit. The run closes only when the event returns.
func (s *seat) expire(t *Turn) {
	h, limit := s.host, t.life.limit()
	stack := h.stacks.of(s.id)
	h.locked(func() {
		if s.turn != t {
			return
		}
		reason := fmt.Sprintf("the %v event did not return within %v", t.Event.Kind, limit)
		t.expired = true
		t.cancel(errors.New(reason))
		s.fail(t, newFailure(protocol.DaemonFailureCancelled, reason, stack))
		h.watch(s, time.Now().Add(min(limit, longestOverrun)))
	})
}

// giveUp has the worker replaced, as only its end can stop the event.
func (s *seat) giveUp(t *Turn) {
	h, stuck := s.host, false
	h.locked(func() {
		if stuck = s.turn == t; stuck {
			t.stuck = true
			h.working--
		}
	})
	if stuck {
		h.recycling.Do(func() {
			h.options.Recycle(fmt.Sprintf("the %v event of the daemon %s (%s) ignored its cancellation", t.Event.Kind, s.id, t.life.Class))
		})
	}
}
