// Package queues_test tries routes, queues and their commands, with real processes.
package queues_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

const subject = "test/queues/subject"

func TestMain(m *testing.M) { systemtest.Main(m) }

type system struct {
	*systemtest.System
	t     *testing.T
	gates string
}

func up(t *testing.T, config string) system {
	t.Helper()
	t.Parallel()
	return start(t, t.TempDir(), "one", systemtest.Options{Config: config})
}

// upPlain is for tests that deploy, which the race detector makes slow, and for those of messages.
func upPlain(t *testing.T, config string) system {
	t.Helper()
	t.Parallel()
	return start(t, t.TempDir(), "one", systemtest.Options{Config: config, Plain: true})
}

func start(t *testing.T, gates, name string, options systemtest.Options) system {
	t.Helper()
	options.App, options.Args = subject, []string{gates, name}
	return system{systemtest.Up(t, options), t, gates}
}

func (s system) open(gate string) {
	testenv.Check(s.t, os.WriteFile(filepath.Join(s.gates, gate), nil, 0o600))
}

// refuses runs a command that must fail, and say why.
func (s system) refuses(why string, args ...string) {
	s.t.Helper()
	s.Begin(args...).Exits(1, why)
}

// awaitQueue waits until a queue meets a condition, on any instance.
func (s system) awaitQueue(name, what string, condition func(server.QueueStatus) bool) {
	s.t.Helper()
	testenv.Eventually(s.t, "the queue "+name+" "+what, func() bool {
		answers, _ := server.Instance{Dir: s.Dir}.Oversee(s.t.Context(), server.Oversight{Action: server.ActionQueues})
		return slices.ContainsFunc(answers, func(answer server.Overseen) bool {
			return slices.ContainsFunc(answer.Queues, func(q server.QueueStatus) bool { return q.Name == name && condition(q) })
		})
	})
}

func (s system) awaitCounts(name string, running, waiting int) {
	s.t.Helper()
	s.awaitQueue(name, fmt.Sprintf("to run %d while %d wait", running, waiting), func(q server.QueueStatus) bool {
		return q.Running == running && q.Waiting == waiting
	})
}

func (s system) dial() *client.Client {
	c := testenv.Must(client.Dial(s.t.Context(), s.Central, client.WithToken(s.Token("client"))))
	s.t.Cleanup(func() { c.Close() })
	return c
}

func (s system) pool(token string, addresses ...string) *client.Pool {
	pool := testenv.Must(client.NewPool(addresses, client.PoolOptions{Token: token}))
	s.t.Cleanup(func() { pool.Close() })
	return pool
}

// pending is a request or call on its way.
type pending struct {
	t     *testing.T
	leave context.CancelFunc
	done  chan struct{}
	// outcome is the status and the body, or the error.
	outcome string
	header  http.Header
}

func begin(t *testing.T, do func(context.Context, *pending) error) *pending {
	ctx, leave := context.WithTimeout(t.Context(), testenv.Patience)
	p := &pending{t: t, leave: leave, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		if err := do(ctx, p); err != nil {
			p.outcome = err.Error()
		}
	}()
	return p
}

// get takes header fields as names and values in turn.
func (s system) get(target string, fields ...string) *pending {
	return begin(s.t, func(ctx context.Context, p *pending) error {
		request := testenv.Must(http.NewRequestWithContext(ctx, http.MethodGet, s.URL+target, nil))
		for field := range slices.Chunk(fields, 2) {
			request.Header.Set(field[0], field[1])
		}
		request.Host, request.Close = request.Header.Get("Host"), true
		response, err := http.DefaultTransport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		p.outcome, p.header = fmt.Sprintf("%d %s", response.StatusCode, body), response.Header
		return err
	})
}

func (s system) call(pool *client.Pool, function, input string) *pending {
	return begin(s.t, func(ctx context.Context, p *pending) error {
		output, err := pool.Call(ctx, function, []byte(input))
		p.outcome = string(output)
		return err
	})
}

func (p *pending) wait() string {
	<-p.done
	return p.outcome
}

func (p *pending) expect(parts ...string) *pending {
	p.t.Helper()
	systemtest.Contains(p.t, p.wait(), parts...)
	return p
}
