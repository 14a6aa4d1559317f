// Package daemons tests daemons with real processes.
package daemons

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // the tests mostly wait for leases and timeouts; the command line overrides it
	systemtest.Main(m)
}

const (
	subject     = "test/daemons/subject"
	noProbation = "[deploy]\nprobation = \"0s\"\n"
)

var (
	must     = testenv.Check
	contains = systemtest.Contains
)

// rig is a system and an administrator's manager of its daemons.
type rig struct {
	*systemtest.System
	t       *testing.T
	admin   *client.Client
	daemons *client.Daemons
}

// up starts "weft up" with release 1 of the subject.
func up(t *testing.T, options systemtest.Options) *rig {
	t.Helper()
	options.App, options.Args = subject, []string{"1"}
	return connect(t, systemtest.Up(t, options))
}

func connect(t *testing.T, system *systemtest.System) *rig {
	t.Helper()
	r := &rig{System: system, t: t}
	r.admin = r.dial(r.Token("admin"))
	r.daemons = r.admin.Daemons()
	return r
}

func (r *rig) dial(token string) *client.Client {
	r.t.Helper()
	// The socket stays the same when the system starts again, unlike a free port.
	c, err := client.Dial(r.t.Context(), "unix:"+r.Dir+"/central.sock", client.WithToken(token), client.WithPatience(testenv.Patience))
	must(r.t, err)
	r.t.Cleanup(func() { c.Close() })
	return c
}

func (r *rig) newToken(name string, scopes ...string) string {
	r.t.Helper()
	issued, err := r.admin.CreateToken(r.t.Context(), name, scopes...)
	must(r.t, err)
	return issued.Token
}

// in returns the rig for a subtest.
func (r *rig) in(t *testing.T) *rig {
	return &rig{System: r.System, t: t, admin: r.admin, daemons: r.daemons}
}

func (r *rig) deploy(args ...string) (output string) {
	r.t.Helper()
	return r.Run(append([]string{"deploy", systemtest.BuildPlain(r.t, subject)}, args...)...)
}

func (r *rig) context() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), testenv.Patience)
	r.t.Cleanup(cancel)
	return ctx
}

// message makes one of "NAME=VALUE".
func message(fields ...string) (m pcp.Message) {
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		m.Set(name, value)
	}
	return m
}

// daemon is a handle whose failures end the test.
type daemon struct {
	*client.Daemon
	rig *rig
}

// start also waits for a worker that is slow to report its classes.
func (r *rig) start(class string, params ...string) (d daemon) {
	r.t.Helper()
	testenv.Eventually(r.t, "a worker to have the class "+class, func() bool {
		handle, err := r.daemons.Start(r.context(), class, client.DaemonOptions{Params: message(params...)})
		if failure, ok := errors.AsType[*client.DaemonError](err); ok && failure.Early {
			return false
		}
		must(r.t, err)
		d = daemon{handle, r}
		return true
	})
	return d
}

// attach waits for a daemon to exist.
func (r *rig) attach(address string) (d daemon) {
	r.t.Helper()
	testenv.Eventually(r.t, "the daemon "+address, func() bool {
		handle, err := r.daemons.Attach(r.context(), address)
		d = daemon{handle, r}
		return err == nil
	})
	return d
}

func (d daemon) send(fields ...string) string {
	d.rig.t.Helper()
	id, err := d.Send(d.rig.context(), message(fields...))
	must(d.rig.t, err)
	return id
}

func (d daemon) ask(fields ...string) pcp.Message {
	d.rig.t.Helper()
	reply, err := d.Ask(d.rig.context(), message(fields...))
	must(d.rig.t, err)
	return reply
}

func (d daemon) show() client.DaemonDetails {
	d.rig.t.Helper()
	details, err := d.Show(d.rig.context())
	must(d.rig.t, err)
	return details
}

func (d daemon) await(what string, condition func(client.DaemonDetails) bool) (details client.DaemonDetails) {
	t := d.rig.t
	t.Helper()
	met := false
	defer func() {
		if !met {
			t.Logf("the daemon is %+v, with the error %+v", details, details.LastError)
		}
	}()
	testenv.Eventually(t, "the daemon "+what, func() bool {
		details = d.show()
		return condition(details)
	})
	met = true
	return details
}

func (d daemon) awaitState(state protocol.DaemonState) client.DaemonDetails {
	d.rig.t.Helper()
	return d.await("to be "+string(state), func(details client.DaemonDetails) bool { return details.State == state })
}

// awaitLog waits until a probe has committed as many events as there are in want, and compares them.
func (d daemon) awaitLog(want string) client.DaemonDetails {
	d.rig.t.Helper()
	details := d.await("to have the log "+want, func(details client.DaemonDetails) bool {
		return len(strings.Fields(details.Saved.Get("log"))) >= len(strings.Fields(want))
	})
	equal(d.rig.t, "the log", details.Saved.Get("log"), want)
	return details
}

// run is one object of a probe.
type run struct {
	token   uint64
	release string
	pid     int
}

func runs(details client.DaemonDetails) (all []run) {
	for line := range strings.Lines(details.Saved.Get("runs")) {
		var r run
		testenv.Must(fmt.Sscan(line, &r.token, &r.release, &r.pid))
		all = append(all, r)
	}
	return all
}

// gate returns a path, and what makes a file there.
func gate(t *testing.T) (path string, open func()) {
	path = t.TempDir() + "/gate"
	return path, func() { must(t, os.WriteFile(path, nil, 0o600)) }
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func refused(t *testing.T, err, reason error, parts ...string) {
	t.Helper()
	if !errors.Is(err, reason) {
		t.Fatalf("got %v, want %v", err, reason)
	}
	contains(t, err.Error(), parts...)
}

func second[T any](_ T, err error) error { return err }
