package message

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

// Serve adds a function of central services, for tokens that have one of the scopes, or for all if none is given.
// A *protocol.CallError that it returns reaches the caller as it is. It panics if the name is taken.
func (s *Server) Serve(name string, function client.Function, anyOf ...protocol.TokenScope) {
	s.with(func(*hub) {
		s.functions.Register(name, func(ctx context.Context, input []byte) ([]byte, error) {
			output, err := function(ctx, input)
			if own, ok := errors.AsType[*protocol.CallError](err); ok {
				*ctx.Value(failureKey{}).(**protocol.CallError) = own
			}
			return output, err
		})
		s.scopes[name] = anyOf
	})
}

// failureKey leads to where a function's own CallError is kept, which client.Functions reduces to text.
type failureKey struct{}

// ScopesOf returns those of the token that has called a function of central services.
func ScopesOf(ctx context.Context) protocol.TokenScopes { return PeerOf(ctx).Scopes }

func (p *Peer) mayCallAny(scopes []protocol.TokenScope) *protocol.CallError {
	if len(scopes) == 0 {
		return nil
	}
	return p.mayCall(scopes...)
}

// callCentral runs a function on a goroutine of its own. It needs the mutex.
func (c *connection) callCentral(f *protocol.MessageFrame) {
	s, stream := c.server, f.Stream
	var refusal *protocol.CallError
	if anyOf, known := s.scopes[f.Name]; !known {
		refusal = s.hub.unknown("function of central services called", f.Name, slices.Values(s.functions.Names()))
	} else if len(c.calls) >= protocol.MaxAsks || c.calls[stream] != nil {
		refusal = errTooManyAsks()
	} else if refusal = c.session.mayCallAny(anyOf); refusal == nil && len(f.Body) > copyBelow {
		refusal = s.hub.checkFull() // a logon gets through however full the server is
	}
	if refusal != nil {
		c.session.answer(stream, &protocol.MessageFrame{Failure: refusal}, nil)
		return
	}
	ctx := client.WithCaller(c.life, client.Caller{Token: c.session.Token, Tenant: f.Tenant, User: f.User})
	ctx, cancel := context.WithCancel(client.WithTrace(ctx, f.Trace))
	c.calls[stream] = cancel
	name, timeout, input := f.Name, f.Timeout, bytes.Clone(f.Body)
	s.hub.held += len(input)
	c.running.Go(func() {
		defer cancel()
		if timeout > 0 {
			var release context.CancelFunc
			ctx, release = context.WithTimeout(ctx, timeout)
			defer release()
		}
		var answer protocol.MessageFrame
		switch output, failure := s.invoke(ctx, &c.session.Peer, name, input); {
		case failure != nil:
			answer.Failure, answer.Away = failure, failure == errDeposed // the client then asks the next leader
		case len(output) > protocol.MaxMessage:
			answer.Failure = protocol.MaybeRun(protocol.CallTooLarge, "the output of %s has %d bytes; the limit is %d", name, len(output), protocol.MaxMessage)
		default:
			answer.Body = output
		}
		s.with(func(h *hub) {
			h.held -= len(input)
			delete(c.calls, stream)
			c.session.answer(stream, &answer, nil)
		})
	})
}

func (s *Server) serveGroups() {
	s.Serve(protocol.FunctionLogon, client.JSON(s.logon), protocol.MayCall, protocol.MayRead)
	s.Serve(protocol.FunctionGroups, s.listGroups, protocol.MayCall, protocol.MayRead)
	s.Serve(protocol.FunctionChangeGroup, client.JSON(s.changeGroup), protocol.MayAdminister)
}

func (s *Server) logon(_ context.Context, group string) (protocol.Logon, error) {
	logon := protocol.Logon{System: s.options.System}
	var refusal *protocol.CallError
	if err := protocol.CheckName("logon group", group); err != nil {
		return logon, protocol.NotRun(protocol.CallBadInput, "%v", err)
	}
	if s.with(func(h *hub) { logon.Instances, refusal = h.logon(h.groupSpelling(group)) }); refusal != nil {
		return logon, refusal
	}
	return logon, nil
}

func (s *Server) listGroups(context.Context, []byte) ([]byte, error) {
	var groups []protocol.Group
	s.with(func(h *hub) {
		for _, name := range h.groupNames() {
			groups = append(groups, h.group(name))
		}
	})
	return json.Marshal(groups)
}

func (s *Server) changeGroup(ctx context.Context, change protocol.GroupChange) (group protocol.Group, err error) {
	if audit := s.options.Audit; audit != nil {
		defer func() {
			audit(ctx, "group "+string(change.Action), change.Group, strings.Join(change.Instances, " "), err)
		}()
	}
	if len(change.Instances) > protocol.MaxGroupInstances {
		return group, protocol.NotRun(protocol.CallTooLarge, "a logon group holds at most %d instances", protocol.MaxGroupInstances)
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	s.with(func(h *hub) { change.Group = h.groupSpelling(change.Group) })
	var instances []string
	var refusal *protocol.CallError
	if s.with(func(h *hub) { instances, refusal = h.planGroup(change) }); refusal != nil {
		return group, refusal
	}
	// A write that was cut short could leave the database and the hub apart.
	if ctx = context.WithoutCancel(ctx); instances == nil {
		err = s.options.Storage.DeleteGroup(ctx, change.Group)
	} else {
		err = s.options.Storage.PutGroup(ctx, change.Group, instances)
	}
	if err != nil {
		return group, err
	}
	s.with(func(h *hub) {
		h.setGroup(change.Group, instances)
		group = h.group(change.Group)
	})
	s.options.Logger.Info("logon group changed", "group", change.Group, "action", change.Action,
		"instances", change.Instances, "by", client.CallerOf(ctx).Token)
	return group, nil
}
