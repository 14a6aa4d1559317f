package controller

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/statedir"
)

// What a controller serves on its socket. Each takes JSON and answers with a result.
const (
	pathProcesses       = "/processes"
	pathSystemProcesses = "/system/processes"
	pathInstances       = "/system/instances"
	pathCommand         = "/system/command"
	pathCallPort        = "/callport"
	pathCentral         = "/central"
	pathRestart         = "/restart"
	pathStop            = "/stop"
)

// relayTimeout is how long a listing waits for central services, which wait listingTimeout for the instances.
const relayTimeout = listingTimeout + time.Second

// admin is the HTTP API on the controller's Unix socket. The socket's mode is its only guard.
type admin struct {
	server *http.Server
	path   string
}

// result can hold both, as from a restart that failed halfway.
type result[T any] struct {
	Value T      `json:"value"`
	Error string `json:"error,omitempty"`
}

func route[In, Out any](mux *http.ServeMux, path string, serve func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out result[Out]
		err := json.NewDecoder(r.Body).Decode(&in)
		if err == nil {
			out.Value, err = serve(r.Context(), in)
		}
		if err != nil {
			out.Error = reasonOf(err).Error()
		}
		_ = json.NewEncoder(w).Encode(out) // the command has gone
	})
}

func (c *controller) serveAdmin(socket string) (*admin, error) {
	listener, err := statedir.Listen(c.config.Dir, socket)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	route(mux, pathProcesses, func(context.Context, struct{}) ([]Status, error) { return c.status(), nil })
	route(mux, pathSystemProcesses, c.systemProcesses)
	route(mux, pathInstances, func(ctx context.Context, none struct{}) ([]InstanceStatus, error) {
		ctx, cancel := context.WithTimeout(ctx, relayTimeout)
		defer cancel()
		return relay[[]InstanceStatus](ctx, c, functionInstances, none)
	})
	route(mux, pathCommand, func(ctx context.Context, command Command) (struct{}, error) {
		if command.Instance == c.instance && c.icm != nil {
			return struct{}{}, c.audit(command.Action, "", c.obey(ctx, command)) // also while central services are away
		}
		return relay[struct{}](ctx, c, functionCommand, command)
	})
	route(mux, pathOversee, c.overseeFromHere)
	route(mux, pathObserve, c.observeFromHere)
	route(mux, pathObserveAudited, c.observe)
	route(mux, pathMetrics, c.page)
	route(mux, pathConnections, c.connections)
	route(mux, pathSystemConnections, c.systemConnections)
	route(mux, pathSnapshot, func(context.Context, struct{}) (*Snapshot, error) { return c.snapshot(), nil })
	route(mux, pathCallPort, func(context.Context, struct{}) (address string, _ error) {
		c.reading(func() { address = c.localCallPort() })
		return address, nil
	})
	route(mux, pathCentral, func(context.Context, struct{}) (string, error) { return c.config.Instance.Central, nil })
	route(mux, pathRestart, func(_ context.Context, target string) ([]string, error) {
		restarted, err := c.restartAnew(target)
		return restarted, c.audit(ActionRestart, strings.TrimSpace("weft restart "+target), err)
	})
	route(mux, pathRestartAudited, c.restartAudited)
	route(mux, pathReload, c.reloadAudited)
	route(mux, pathCircumstances, c.circumstances)
	route(mux, pathAdminURL, c.adminURL)
	route(mux, pathStop, func(_ context.Context, none struct{}) (struct{}, error) {
		defer c.askStop()
		return none, c.audit(ActionStop, "weft stop", nil)
	})
	a := &admin{server: &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}, path: filepath.Join(c.config.Dir, socket)}
	go func() { _ = a.server.Serve(listener) }() // ends with close
	return a, nil
}

// relay calls central services with the controller's own token.
func relay[Out, In any](ctx context.Context, c *controller, function string, in In) (out Out, err error) {
	connection := c.seat.connection()
	if connection == nil {
		if connection, err = c.access.connect(ctx); err != nil {
			return out, err
		}
		defer connection.Close()
	}
	if out, err = client.CallJSON[Out](ctx, connection.Central(), function, in); errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("central services do not answer")
	}
	return out, err
}

// systemProcesses lists what is known of the processes of other controllers, and may list our own.
func (c *controller) systemProcesses(ctx context.Context, none struct{}) (rows []Status, _ error) {
	var worthAsking bool
	isMember := c.memberAddress() != ""
	c.reading(func() {
		for _, peer := range c.peers {
			rows = append(rows, unreachable(peer))
		}
		if c.central == nil {
			rows = slices.Insert(rows, 0, Status{Name: string(RoleCentral), Role: RoleCentral, State: StateUnreachable})
			worthAsking = c.begun.Load()
		} else {
			worthAsking = c.countRunning(RoleCentral) > 0 && (c.icm == nil || len(c.peers) > 0 || isMember)
		}
	})
	if worthAsking {
		ctx, cancel := context.WithTimeout(ctx, relayTimeout)
		defer cancel()
		if listed, err := relay[[]Status](ctx, c, functionProcesses, none); err == nil {
			rows = listed
		}
	}
	return rows, nil
}

func (a *admin) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = a.server.Shutdown(ctx) // the process is about to exit anyway
	os.Remove(a.path)
}
