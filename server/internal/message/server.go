package message

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/absence"
	"github.com/weft/weft/protocol"
)

const (
	saveTimeout = 5 * time.Second
	saveRetry   = time.Second
)

// Storage is the message server's part of the system database.
type Storage interface {
	Groups(ctx context.Context) (map[string][]string, error)
	PutGroup(ctx context.Context, name string, instances []string) error
	DeleteGroup(ctx context.Context, name string) error
	Members(ctx context.Context) (map[string][]byte, error)
	// ChangeMembers stores records by name in one transaction. An empty one deletes.
	ChangeMembers(ctx context.Context, records map[string][]byte) error
}

// Options configure a Server.
type Options struct {
	System  string
	Storage Storage
	// Lives reports whether a lease has not ended. It must turn false before EndLease is called.
	Lives func(protocol.LeaseID) bool
	// Issuer returns Peer.Issuer for a lease that lives, or "" if that token has been revoked.
	Issuer func(protocol.LeaseID) string
	// Overhear, if set, sees each batch of messages to a topic, and returns for how many more receivers it
	// took that. It must not wait, nor keep the frame.
	Overhear func(*protocol.MessageFrame) int
	Limits   Limits
	Logger   *slog.Logger
	// Note, if set, sees each event of a member. It must not wait, nor keep the member.
	Note func(protocol.MemberEventKind, *protocol.Member)
	// Confirm, if set, fails once other central services have taken over. Every function waits for it.
	Confirm func() error
	// Audit, if set, records each attempt to change a group.
	Audit func(ctx context.Context, action, target, detail string, err error)
}

// Server is a running message server.
type Server struct {
	options   Options
	functions client.Functions
	changing  sync.Mutex // one change of groups at a time
	unsaved   chan struct{}
	life      context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup

	mutex  sync.Mutex
	hub    *hub
	timer  *time.Timer
	due    time.Time // of timer; zero if it is not set
	scopes map[string][]protocol.TokenScope
}

// Open loads the groups, and the members whose leases live.
func Open(ctx context.Context, options Options) (*Server, error) {
	groups, err := options.Storage.Groups(ctx)
	if err != nil {
		return nil, err
	}
	members, err := options.Storage.Members(ctx)
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, unsaved: make(chan struct{}, 1), scopes: map[string][]protocol.TokenScope{}}
	s.life, s.stop = context.WithCancel(context.Background())
	limits := Limits{Backlog: cmp.Or(options.Limits.Backlog, defaultBacklog), Held: cmp.Or(options.Limits.Held, defaultHeld)}
	s.hub = newHub(limits, effects{tickAt: s.tickAt, save: func() { signal(s.unsaved) }, note: s.note, overhear: options.Overhear})
	s.hub.groups, s.hub.now = groups, time.Now()
	s.hub.restore(members, options.Lives)
	for _, m := range s.hub.members {
		m.issuer = options.Issuer(m.lease)
	}
	s.hub.failAbsent("")
	s.serveGroups()
	s.running.Go(s.keepSaved)
	return s, nil
}

// Close saves the members. Every ServeConnection must have returned.
func (s *Server) Close() {
	s.stop()
	s.running.Wait()
	s.with(func(*hub) {
		if s.timer != nil {
			s.timer.Stop()
		}
	})
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (s *Server) with(decide func(*hub)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.hub.now = time.Now()
	decide(s.hub)
}

// note logs the ends of instances and programs. Controllers log their workers.
func (s *Server) note(kind protocol.MemberEventKind, m *protocol.Member) {
	if s.options.Note != nil {
		s.options.Note(kind, m)
	}
	switch {
	case m.Kind != protocol.KindInstance && m.Kind != protocol.KindProgram:
	case kind == protocol.EventFailure:
		s.options.Logger.Warn("member failed", "kind", m.Kind, "name", m.Name, "host", m.Host)
	case kind == protocol.EventStop:
		s.options.Logger.Info("member left", "kind", m.Kind, "name", m.Name, "host", m.Host)
	}
}

func (s *Server) tickAt(due time.Time) {
	if !s.due.IsZero() && !due.Before(s.due) {
		return
	}
	if s.due = due; s.timer != nil {
		s.timer.Reset(due.Sub(s.hub.now))
		return
	}
	s.timer = time.AfterFunc(due.Sub(s.hub.now), func() {
		s.with(func(h *hub) {
			s.due = time.Time{}
			h.tick()
		})
	})
}

func (s *Server) keepSaved() {
	var retry <-chan time.Time
	for s.life.Err() == nil {
		select {
		case <-s.unsaved:
		case <-retry:
		case <-s.life.Done():
		}
		switch err := s.save(); {
		case err == nil:
			retry = nil
		case retry == nil:
			s.options.Logger.Error("the list of members is not saved; a restart would forget them until they connect", "error", err)
			fallthrough
		default:
			retry = time.After(saveRetry)
		}
	}
	_ = s.save() // a failure has been logged
}

func (s *Server) save() (err error) {
	var records map[string][]byte
	var joining []*subscription
	if s.with(func(h *hub) { records, joining = h.takeChanges() }); len(records) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
		defer cancel()
		err = s.options.Storage.ChangeMembers(ctx, records)
	}
	s.with(func(h *hub) { h.saved(records, joining, err == nil) })
	return err
}

// EndLease ends a lease's members and connection. clean says that its client ended it.
func (s *Server) EndLease(lease protocol.LeaseID, clean bool) {
	s.with(func(h *hub) { h.endLease(lease, clean) })
}

// FailAbsent takes out a member that is not connected, as a failure, and reports whether it did.
func (s *Server) FailAbsent(name string) (failed bool) {
	s.with(func(h *hub) {
		if m := h.members[name]; m != nil && m.sub == nil {
			h.remove(m, protocol.EventFailure)
			failed = true
		}
	})
	return failed
}

// Members lists the members by name, workers included. Their slices are shared, and must not be changed.
func (s *Server) Members() (members []protocol.Member) {
	s.with(func(h *hub) { members = h.list() })
	return members
}

// Push sends a value to every instance, now and whenever one connects, until the next of its name replaces it.
func (s *Server) Push(name string, data []byte) {
	if len(data) > protocol.MaxMessage {
		s.options.Logger.Error("a value is too large to push to instances", "name", name, "bytes", len(data), "limit", protocol.MaxMessage)
		return
	}
	s.with(func(h *hub) { h.push(name, bytes.Clone(data)) })
}

// CallMember calls a function of a member, in the name of ctx's caller. Every error is a *protocol.CallError.
func (s *Server) CallMember(ctx context.Context, member, function string, input []byte) ([]byte, error) {
	if len(input) > protocol.MaxMessage {
		return nil, protocol.NotRun(protocol.CallTooLarge, "the input of %s has %d bytes; the limit is %d", function, len(input), protocol.MaxMessage)
	}
	caller := client.CallerOf(ctx)
	request := protocol.MessageFrame{To: client.ToMember(member), From: protocol.Sender{Token: caller.Token},
		Tenant: caller.Tenant, User: caller.User, Trace: client.TraceOf(ctx), Name: function, Body: bytes.Clone(input)}
	var answer client.Answer
	if failure := absence.Outwait(ctx, func() (away bool) {
		answer, away = s.ask(ctx, request)
		return away
	}); failure != nil {
		return nil, failure
	}
	if answer.Err != nil {
		return nil, answer.Err
	}
	return answer.Data, nil
}

func (s *Server) ask(ctx context.Context, request protocol.MessageFrame) (answer client.Answer, away bool) {
	if deadline, ok := ctx.Deadline(); ok {
		request.Timeout = max(time.Until(deadline), 1)
	}
	answered := make(chan protocol.MessageFrame, 1) // one member gives one answer
	a := &ask{answer: func(f *protocol.MessageFrame) {
		answered <- protocol.MessageFrame{Failure: f.Failure, Away: f.Away, Body: bytes.Clone(f.Body)}
	}}
	s.with(func(h *hub) {
		c := h.hold(request, nil)
		a.request = c
		h.begin(a, nil)
		h.release(c)
	})
	select {
	case f := <-answered:
		return client.Answer{Data: f.Body, Err: f.Failure}, f.Away
	case <-ctx.Done():
		s.with(func(h *hub) { h.cancel(a) })
		return client.Answer{Err: protocol.Interrupted(ctx, true)}, false
	}
}
