package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/diagnose"
	"github.com/weft/weft/server/internal/loghistory"
)

// This file takes an Observation from a command to one controller.

// The actions of an Observation, named as their commands are.
const (
	ActionLogs     Action = "logs"
	ActionDebug    Action = "debug"
	ActionLogLevel Action = "log-level"
)

const (
	pathObserve = "/observe"
	// pathObserveAudited is for what central services have put in the audit log.
	pathObserveAudited = "/observe/audited"
	// functionObserve takes an Observation and returns an Observed, at central services and at a controller.
	functionObserve = "weft.observe"

	// followPatience is how long a follower's question waits for a line.
	followPatience = 20 * time.Second
	// profilePatience is how long a process may take to answer. One with many busy goroutines takes seconds.
	profilePatience = 30 * time.Second
)

// Observation is an operator's look into the processes of one controller.
type Observation struct {
	Action   Action `json:"action"`
	Instance string `json:"instance"` // empty for the controller of "weft central"
	// Process is a name as in "weft ps", that of an application, or empty for all. ActionDebug also takes a PID.
	Process string `json:"process,omitzero"`

	Cursor loghistory.Cursor `json:"cursor,omitzero"`
	Last   int               `json:"last,omitzero"`
	Follow bool              `json:"follow,omitzero"`

	Profile diagnose.Request `json:"profile,omitzero"`
	// Kill has the runtime write the stacks as it ends the process.
	Kill bool `json:"kill,omitzero"`

	Level string `json:"level,omitzero"` // empty to change nothing
}

// Observed is the answer to an Observation.
type Observed struct {
	Logs loghistory.Page `json:"logs,omitzero"`
	// Known are the controller's processes, and those that it has lines of.
	Known []string `json:"known,omitzero"`

	// Process is the one that Profile is of, which is in gzip.
	Process string `json:"process,omitzero"`
	Profile []byte `json:"profile,omitzero"`

	Levels []LevelStatus `json:"levels,omitzero"`
}

// auditDetail returns "" for what changes and costs nothing.
func (o Observation) auditDetail() string {
	switch {
	case o.Action == ActionDebug && o.Kill:
		return "weft debug --kill " + o.Process
	case o.Action == ActionDebug:
		return fmt.Sprintf("weft debug %s %s", o.Process, o.Profile.Kind)
	case o.Action == ActionLogLevel && o.Level != "":
		return strings.TrimSpace("weft log-level " + o.Level + " " + o.Process)
	}
	return ""
}

// limit bounds ctx by the time that a controller may take.
func (o Observation) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	patience := answerTimeout
	if o.Follow {
		patience += followPatience
	} else if o.Action == ActionDebug {
		patience += o.Profile.Duration + profilePatience
	}
	return context.WithTimeout(ctx, patience)
}

// Observe implements System.
func (r Remote) Observe(ctx context.Context, o Observation) (Observed, error) {
	ctx, cancel := o.limit(ctx)
	defer cancel()
	return client.CallJSON[Observed](ctx, r.Central, functionObserve, o)
}

// Observe implements System. For the directory's own processes it needs no central services.
func (c Client) Observe(ctx context.Context, o Observation) (Observed, error) {
	ctx, cancel := o.limit(ctx)
	defer cancel()
	sockets, err := c.sockets(ctx)
	if err != nil {
		return Observed{}, err
	}
	socket := sockets[0]
	if len(sockets) > 1 && o.Instance != "" {
		if own, _ := ask[[]Status](ctx, c.Dir, instanceSocket, pathProcesses, struct{}{}); len(own) > 0 && own[0].Instance == o.Instance {
			socket = instanceSocket
		}
	}
	return ask[Observed](ctx, c.Dir, socket, pathObserve, o)
}

func (c *controller) observeFromHere(ctx context.Context, o Observation) (Observed, error) {
	if o.Instance != c.instance {
		return relay[Observed](ctx, c, functionObserve, o)
	}
	answer, err := c.observe(ctx, o)
	if detail := o.auditDetail(); detail != "" {
		err = c.audit(o.Action, detail, err)
	}
	return answer, err
}

func (c *controller) observe(ctx context.Context, o Observation) (answer Observed, err error) {
	switch o.Action {
	case ActionLogs:
		var patience time.Duration
		if o.Follow {
			patience = followPatience
		} else {
			answer.Known = c.knownProcesses()
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		answer.Logs = c.output.history.Read(ctx, loghistory.Query{Process: o.Process, Cursor: o.Cursor, Last: o.Last})
	case ActionDebug:
		answer.Process, answer.Profile, err = c.debug(ctx, o)
	case ActionLogLevel:
		answer.Known = c.knownProcesses()
		answer.Levels, err = c.logLevels(ctx, o.Process, o.Level)
	default:
		err = fmt.Errorf("it cannot %q; upgrade its weft binary", o.Action)
	}
	return answer, err
}

func (c *controller) knownProcesses() []string {
	names := c.output.history.Processes()
	for _, row := range c.status() {
		names = append(names, row.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// serveObservations is for administrators alone, as logs and memory can hold secrets.
func (s switchboard) serveObservations() {
	s.services.ServeMetrics(s.scrape)
	s.services.Serve(functionObserve, protocol.MayAdminister, client.JSON(s.observe))
}

func (s switchboard) observe(ctx context.Context, o Observation) (answer Observed, err error) {
	if detail := o.auditDetail(); detail != "" {
		defer func() { s.services.Audit(ctx, string(o.Action), cmp.Or(o.Instance, string(RoleCentral)), detail, err) }()
	}
	if o.Instance == "" {
		return ask[Observed](ctx, s.dir, centralSocket, pathObserveAudited, o)
	}
	if err := checkInstance(s.services, o.Instance); err != nil {
		return answer, err
	}
	answer, err = client.CallJSON[Observed](ctx, memberCalls{s.services, o.Instance}, functionObserve, o)
	switch {
	case errors.Is(err, client.ErrCallTooLarge):
		err = fmt.Errorf("the answer is too large to pass central services; run the command on the host of %s, with --dir", o.Instance)
	case errors.Is(err, client.ErrCallUnknown):
		err = fmt.Errorf("%s cannot do that; upgrade its weft binary", o.Instance)
	}
	return answer, err
}
