package daemon

import (
	"context"
	"crypto/rand"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/dispatch"
)

// Local returns the way to daemons for a caller in this process.
func (s *Service) Local(caller Caller) client.DaemonTransport { return &local{s, caller} }

// Classes returns how many daemons each class of an application has, or nil if they are not loaded.
func (s *Service) Classes(app string) map[string]int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.dispatcher == nil {
		return nil
	}
	return s.dispatcher.Classes(app)
}

type local struct {
	service *Service
	caller  Caller
}

func (l *local) Do(ctx context.Context, request protocol.DaemonRequest) protocol.DaemonOutcome {
	s := l.service
	call := &localCall{service: s, done: make(chan struct{})}
	r := dispatch.Request{DaemonRequest: request, Caller: &l.caller, Asker: dispatch.Asker{To: call}}
	r.Ticket.Seq = 1
	rand.Read(r.Ticket.Sender[:])
	prepare(&r)
	if refusal := l.submit(&r); refusal != nil {
		return protocol.DaemonOutcome{Err: refusal}
	}
	s.signal()
	select {
	case <-call.done:
		return call.outcome
	case <-ctx.Done():
		return protocol.DaemonInterruption(ctx, true)
	case <-s.stopped:
		failure := errStandingStill(errStopped)
		failure.MayHaveRun = true
		return protocol.DaemonOutcome{Err: failure}
	}
}

func (l *local) submit(r *dispatch.Request) *protocol.DaemonError {
	s := l.service
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.awaitLedger(); err != nil {
		return errStandingStill(err)
	}
	s.awaitRoom()
	s.dispatcher.Now = now()
	return s.request(r)
}

// localCall gets one reply.
type localCall struct {
	service *Service
	outcome protocol.DaemonOutcome
	done    chan struct{}
}

func (c *localCall) Reply(reply protocol.DaemonReply) {
	s := c.service
	c.outcome, s.heldBack, s.heldBytes = reply.DaemonOutcome, append(s.heldBack, c), s.heldBytes+len(reply.Data)
}

func (*localCall) seal() {}

func (c *localCall) release(bool) { close(c.done) }
