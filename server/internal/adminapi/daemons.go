package adminapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
)

const defaultDaemonTimeout = 30 * time.Second

func (s *Server) routeDaemons() {
	// The manager checks scopes, and writes the audit log.
	route(s, "POST /v1/daemons", current, http.StatusCreated, changing(s, startDaemon))
	route(s, "POST /v1/daemons/{id}/send", current, http.StatusOK, changing(s, sendToDaemon))
	route(s, "POST /v1/daemons/{id}/ask", current, http.StatusOK, changing(s, askDaemon))
	route(s, "POST /v1/daemons/{id}/stop", current, http.StatusOK, changing(s, stopDaemon))
	route(s, "POST /v1/daemons/{id}/restart", current, http.StatusOK, changing(s, restartDaemon))
	route(s, "POST /v1/daemons/{id}/parked/retry", current, http.StatusOK, changing(s, unparking((*client.Daemon).Retry)))
	route(s, "POST /v1/daemons/{id}/parked/drop", current, http.StatusOK, changing(s, unparking((*client.Daemon).Drop)))
	route(s, "GET /v1/daemons", current, http.StatusOK, s.listDaemons)
	route(s, "GET /v1/daemons/{id}", current, http.StatusOK, s.showDaemon)
	route(s, "GET /v1/daemons/{id}/parked", current, http.StatusOK, s.listParked)
}

// The bodies of requests.
type (
	// daemonSettings are part of each.
	daemonSettings struct {
		Tenant  string  `json:"tenant"`
		User    string  `json:"user"`
		Timeout *string `json:"timeout"`
	}
	messageBody struct {
		daemonSettings
		Message
	}
	startBody struct {
		messageBody
		Class string `json:"class"`
		Name  string `json:"name"`
	}
	restartBody struct {
		daemonSettings
		Wait bool `json:"wait"`
	}
	stopBody struct {
		restartBody
		Force bool `json:"force"`
	}
	unparkBody struct {
		daemonSettings
		MessageID string `json:"message_id"`
		All       bool   `json:"all"`
	}
)

func (d daemonSettings) settings() daemonSettings { return d }

// The bodies of answers.
type (
	started struct {
		ID string `json:"id"`
	}
	sent struct {
		MessageID string `json:"message_id"`
	}
	unparked struct {
		Count int `json:"count"`
	}
)

// change is a POST whose settings are read and in force.
type change struct {
	call
	manager *client.Daemons
	message pcp.Message
}

func (c change) daemon() *client.Daemon { return c.manager.Daemon(c.PathValue("id")) }

func changing[Body interface{ settings() daemonSettings }, Answer any](
	s *Server, do func(context.Context, change, Body) (Answer, error),
) func(call) (Answer, error) {
	return func(c call) (answer Answer, err error) {
		body, message, bodyErr := readMessage[Body](c)
		settings := body.settings()
		timeout, err := parseDuration("timeout", settings.Timeout, defaultDaemonTimeout)
		if err := cmp.Or(bodyErr, err); err != nil {
			return answer, err
		}
		if timeout == 0 || timeout > maxWait {
			return answer, invalid("timeout is %v; choose more than 0 and at most %v", timeout, maxWait)
		}
		_ = http.NewResponseController(c.reply).SetWriteDeadline(time.Now().Add(timeout + transferTimeout)) // fails only when the client has left
		traced := client.WithTrace(c.Context(), protocol.TraceInHeader(c.Header))
		permitted, stop := s.services.While(client.WithUser(traced, settings.Tenant, settings.User), c.grant)
		defer stop()
		ctx, cancel := context.WithTimeoutCause(permitted, timeout, fmt.Errorf("no answer came within %v", timeout))
		defer cancel()
		answer, err = do(ctx, change{c, s.services.Daemons(c.grant).WithKey(c.key), message}, body)
		if cause := context.Cause(permitted); errors.Is(err, context.Canceled) && errors.Is(cause, client.ErrUnauthorized) {
			err = cause
		}
		return answer, err
	}
}

func startDaemon(ctx context.Context, c change, body startBody) (started, error) {
	if body.Class == "" {
		return started{}, invalid(`name the daemon's "class"`)
	}
	d, err := c.manager.Start(ctx, body.Class, client.DaemonOptions{Name: body.Name, Params: c.message})
	if d == nil {
		return started{}, err
	}
	c.reply.Header().Set("Location", "/v1/daemons/"+d.ID())
	if err != nil {
		return started{}, nameTaken{err, d.ID()}
	}
	return started{d.ID()}, nil
}

func sendToDaemon(ctx context.Context, c change, _ messageBody) (sent, error) {
	id, err := c.daemon().Send(ctx, c.message)
	return sent{id}, err
}

func askDaemon(ctx context.Context, c change, _ messageBody) (reply, error) {
	message, err := c.daemon().Ask(ctx, c.message)
	return reply{message, c.wantsPCP()}, err
}

func stopDaemon(ctx context.Context, c change, body stopBody) (nothing, error) {
	switch {
	case body.Force:
		return nothing{}, c.daemon().Discard(ctx)
	case body.Wait:
		return nothing{}, c.daemon().StopAndWait(ctx)
	}
	return nothing{}, c.daemon().Stop(ctx)
}

func restartDaemon(ctx context.Context, c change, body restartBody) (nothing, error) {
	if body.Wait {
		return nothing{}, c.daemon().RestartAndWait(ctx)
	}
	return nothing{}, c.daemon().Restart(ctx)
}

func unparking(move func(*client.Daemon, context.Context, string) (int, error)) func(context.Context, change, unparkBody) (unparked, error) {
	return func(ctx context.Context, c change, body unparkBody) (unparked, error) {
		if body.All == (body.MessageID != "") {
			return unparked{}, invalid(`give either "message_id" or "all": true`)
		}
		count, err := move(c.daemon(), ctx, body.MessageID)
		return unparked{count}, err
	}
}

// nameTaken adds the daemon that has the name to a refused start.
type nameTaken struct {
	error
	id string
}

func (n nameTaken) Unwrap() error { return n.error }

var daemonRefusals = map[protocol.DaemonReason]refusalKind{
	protocol.DaemonBadInput:       {http.StatusBadRequest, "invalid"},
	protocol.DaemonForbidden:      {http.StatusForbidden, "forbidden"},
	protocol.DaemonUnknown:        {http.StatusNotFound, "unknown"},
	protocol.DaemonExists:         {http.StatusConflict, "exists"},
	protocol.DaemonStopping:       {http.StatusConflict, "stopping"},
	protocol.DaemonTooLarge:       {http.StatusRequestEntityTooLarge, "limit"},
	protocol.DaemonRejected:       {http.StatusUnprocessableEntity, "rejected"},
	protocol.DaemonFailed:         {http.StatusUnprocessableEntity, "failed"},
	protocol.DaemonKeyReused:      {http.StatusUnprocessableEntity, "key_reused"},
	protocol.DaemonFull:           {http.StatusTooManyRequests, "mailbox_full"},
	protocol.DaemonTooMany:        {http.StatusTooManyRequests, "too_many_daemons"},
	protocol.DaemonServerShutdown: {http.StatusServiceUnavailable, "server_shutdown"},
	protocol.DaemonSystemShutdown: {http.StatusServiceUnavailable, "system_shutdown"},
}

// writeDaemonError reports false if err is not the manager's.
func writeDaemonError(w http.ResponseWriter, err error) bool {
	refusal, ok := errors.AsType[*client.DaemonError](err)
	if !ok {
		return false
	}
	kind := cmp.Or(daemonRefusals[refusal.Reason], refusals[protocol.CodeUnavailable])
	if errors.Is(err, context.DeadlineExceeded) {
		kind = refusalKind{http.StatusGatewayTimeout, "timeout"}
	}
	if kind.status == http.StatusTooManyRequests || kind.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	taken, _ := errors.AsType[nameTaken](err)
	writeJSON(w, kind.status, struct {
		failure
		MayHaveRun bool   `json:"may_have_run"`
		ID         string `json:"id,omitzero"`
	}{failure{Error: refusal.Error(), Code: kind.code}, refusal.MayHaveRun, taken.id})
	return true
}
