package controller

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/server/internal/statedir"
)

// answerTimeout is for the calls that a working controller answers at once.
const answerTimeout = 10 * time.Second

var errOtherRelease = errors.New("use the weft binary that started it")

// System is a way to all instances: a Client, or a Remote.
type System interface {
	// AllProcesses lists the processes of the whole system. What does not answer has one row that says so.
	AllProcesses(ctx context.Context) ([]Status, error)
	Instances(ctx context.Context) ([]InstanceStatus, error)
	// Command returns when the instance has carried the command out.
	Command(ctx context.Context, command Command) error
	// Oversee lists or controls queues and requests. An instance that fails has an answer that says so.
	Oversee(ctx context.Context, o Oversight) ([]Overseen, error)
	// Observe reads the logs, profiles or log levels of one controller's processes.
	Observe(ctx context.Context, o Observation) (Observed, error)
	// Connections lists the slowest. A part that fails says so.
	Connections(ctx context.Context, query kernelwatch.Query) (kernelwatch.Listing, error)
}

// Remote is a System that is reached through central services.
type Remote struct{ Central client.Callable }

// AllProcesses implements System.
func (r Remote) AllProcesses(ctx context.Context) ([]Status, error) {
	return client.CallJSON[[]Status](ctx, r.Central, functionProcesses, struct{}{})
}

// Instances implements System.
func (r Remote) Instances(ctx context.Context) ([]InstanceStatus, error) {
	return client.CallJSON[[]InstanceStatus](ctx, r.Central, functionInstances, struct{}{})
}

// Command implements System.
func (r Remote) Command(ctx context.Context, command Command) error {
	_, err := client.CallJSON[struct{}](ctx, r.Central, functionCommand, command)
	return err
}

// Client reaches the controllers that use a state directory: that of "weft up", or those of "weft central" and "weft instance".
type Client struct{ Dir string }

// absentError says that no controller is behind a socket.
type absentError struct{ dir string }

func (e absentError) Error() string {
	return fmt.Sprintf("no instance is running in %s; start one with weft up or weft central, or name its directory with --dir", e.dir)
}

// sockets returns those with a controller behind them, that of "weft central" first.
func (c Client) sockets(ctx context.Context) (live []string, err error) {
	for _, socket := range []string{centralSocket, instanceSocket} {
		conn, dialErr := statedir.Dial(ctx, c.Dir, socket)
		if dialErr == nil {
			conn.Close()
			live = append(live, socket)
		} else if err = explainDialError(c.Dir, dialErr); !errors.Is(err, absentError{c.Dir}) {
			return nil, err
		}
	}
	if len(live) > 0 {
		return live, nil
	}
	return nil, err
}

// Processes lists the processes that use the directory.
func (c Client) Processes(ctx context.Context) (rows []Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	sockets, err := c.sockets(ctx)
	for _, socket := range sockets {
		own, askErr := ask[[]Status](ctx, c.Dir, socket, pathProcesses, struct{}{})
		rows, err = append(rows, own...), cmp.Or(err, askErr)
	}
	return rows, err
}

// askFirst asks the controller that has the admin token, if one of them has.
func askFirst[Out any](ctx context.Context, c Client, path string) (out Out, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	sockets, err := c.sockets(ctx)
	if err != nil {
		return out, err
	}
	return ask[Out](ctx, c.Dir, sockets[0], path, struct{}{})
}

// AllProcesses implements System. The directory's own come first, and need no central services.
func (c Client) AllProcesses(ctx context.Context) ([]Status, error) {
	own, err := c.Processes(ctx)
	if err != nil {
		return nil, err
	}
	others, _ := askFirst[[]Status](ctx, c, pathSystemProcesses) // it fails only if the controller has just exited
	return append(own, slices.DeleteFunc(others, func(other Status) bool {
		return slices.ContainsFunc(own, func(row Status) bool { return row.sharesController(other) })
	})...), nil
}

// Instances implements System.
func (c Client) Instances(ctx context.Context) ([]InstanceStatus, error) {
	return askFirst[[]InstanceStatus](ctx, c, pathInstances)
}

// Command implements System. For the directory's own instance it needs no central services.
func (c Client) Command(ctx context.Context, command Command) error {
	sockets, err := c.sockets(ctx)
	if err != nil {
		return err
	}
	socket := sockets[0]
	own, _ := c.Processes(ctx) // the command itself says what is wrong
	if len(sockets) > 1 && slices.ContainsFunc(own, func(row Status) bool { return row.Instance == command.Instance }) {
		socket = instanceSocket
	}
	_, err = ask[struct{}](ctx, c.Dir, socket, pathCommand, command)
	return err
}

// Restart replaces a process, the workers of an application, or with an empty
// target all that use the directory. It returns those that were replaced.
func (c Client) Restart(ctx context.Context, target string) (restarted []string, err error) {
	sockets, err := c.sockets(ctx)
	for _, socket := range sockets {
		if len(sockets) > 1 && target != "" && (target == string(RoleCentral)) != (socket == centralSocket) {
			continue
		}
		names, err := ask[[]string](ctx, c.Dir, socket, pathRestart, target)
		if restarted = append(restarted, names...); err != nil {
			return restarted, err
		}
	}
	return restarted, err
}

// Stop stops what uses the directory, central services last, and returns when all of it is down.
func (c Client) Stop(ctx context.Context) error {
	sockets, err := c.sockets(ctx)
	for _, socket := range slices.Backward(sockets) {
		err = cmp.Or(err, statedir.AwaitRelease(c.Dir, claimOf[socket], func() error {
			asking, cancel := context.WithTimeout(ctx, answerTimeout)
			defer cancel()
			_, err := ask[struct{}](asking, c.Dir, socket, pathStop, struct{}{})
			return err
		}))
	}
	return err
}

func ask[Out, In any](ctx context.Context, dir, socket, path string, in In) (Out, error) {
	var answer result[Out]
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return statedir.Dial(ctx, dir, socket)
	}}
	body, _ := json.Marshal(in) // plain data
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://controller"+path, bytes.NewReader(body))
	if err != nil {
		return answer.Value, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return answer.Value, explainDialError(dir, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer.Value, fmt.Errorf("the controller in %s answered %s; %w", dir, response.Status, errOtherRelease)
	}
	if err = json.NewDecoder(response.Body).Decode(&answer); answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return answer.Value, err
}

func explainDialError(dir string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ECONNREFUSED):
		return absentError{dir}
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission to use %s; run this as the user who started Weft", dir)
	}
	return fmt.Errorf("the controller in %s does not answer: %w", dir, err)
}
