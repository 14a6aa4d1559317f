package adminapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

// This file leads from a route to the function of central services that a command calls.
// The function checks the caller's scopes, and writes the audit log.

const (
	listingTimeout = 20 * time.Second
	// actionTimeout is far above what a restart of many workers takes.
	actionTimeout = time.Hour
)

// rows are those of a command's --json, which pass through as they are.
type rows = []json.RawMessage

// current leaves the scopes to the handler.
func current(c call) error { return c.grant.RequireCurrent() }

// invoke calls a function in the caller's name, for no longer than the caller's token lasts.
func invoke[Out, In any](s *Server, c call, function string, in In) (Out, error) {
	timeout := listingTimeout
	if c.Method == http.MethodPost {
		timeout = actionTimeout
		_ = http.NewResponseController(c.reply).SetWriteDeadline(time.Now().Add(timeout + transferTimeout)) // fails only when the client has left
	}
	permitted, stop := s.services.While(c.Context(), c.grant)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(permitted, timeout, fmt.Errorf("no answer came within %v", timeout))
	defer cancel()
	out, err := client.CallJSON[Out](ctx, s.services.Local(c.grant), function, in)
	if err != nil && permitted.Err() != nil {
		err = context.Cause(permitted)
	}
	return out, err
}

// listOf answers with a function's rows under a name.
func listOf(s *Server, name, function string) func(call) (map[string]rows, error) {
	return func(c call) (map[string]rows, error) {
		if _, err := readBody[nothing](c); err != nil {
			return nil, err
		}
		list, err := invoke[rows](s, c, function, nothing{})
		return map[string]rows{name: neverNull(list)}, err
	}
}

var failed = refusalKind{http.StatusUnprocessableEntity, "failed"}

var callRefusals = map[protocol.CallReason]refusalKind{
	protocol.CallBadInput:    refusals[protocol.CodeInvalid],
	protocol.CallForbidden:   refusals[protocol.CodeForbidden],
	protocol.CallUnavailable: refusals[protocol.CodeUnavailable],
	protocol.CallLost:        refusals[protocol.CodeUnavailable],
	protocol.CallCancelled:   refusals[protocol.CodeUnavailable],
	protocol.CallTimedOut:    {http.StatusGatewayTimeout, "timeout"},
}

// busyError names what is in the way of a rollout.
type busyError string

func (b busyError) Error() string { return "it would have to wait for " + string(b) }

// writeCallError reports false if err is not a function's.
func writeCallError(w http.ResponseWriter, r *http.Request, err error) bool {
	if busy, ok := errors.AsType[busyError](err); ok {
		writeJSON(w, http.StatusConflict, failure{Error: busy.Error(), Code: "busy"})
		return true
	}
	refusal, ok := errors.AsType[*protocol.CallError](err)
	if !ok {
		return false
	}
	kind := cmp.Or(callRefusals[refusal.Reason], failed)
	if kind.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, kind.status, struct {
		failure
		MayHaveRun bool `json:"may_have_run,omitzero"`
	}{failure{Error: refusal.Message, Code: kind.code}, refusal.MayHaveRun && r.Method == http.MethodPost && kind.status >= 500})
	return true
}
