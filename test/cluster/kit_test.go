// Package cluster tests systems of several instances, with real processes.
package cluster

import (
	"context"
	"encoding/json"
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "5") // the tests mostly wait for leases and timeouts; the command line overrides it
	systemtest.Main(m)
}

const subject = "test/cluster/subject"

var (
	must     = testenv.Check
	contains = systemtest.Contains
)

// cluster is central services, and what a test needs to add instances and to watch them.
type cluster struct {
	*systemtest.System
	t      *testing.T
	ledger string
	plain  bool // and so are its instances
	admin  *client.Client
	join   string // a token with the scope instance
}

func newCluster(t *testing.T, options systemtest.Options, dial ...client.Option) *cluster {
	t.Helper()
	c := &cluster{t: t, ledger: filepath.Join(t.TempDir(), "ledger"), plain: options.Plain}
	if options.App != "" {
		options.Args = []string{"home", c.ledger}
		options.Flags = append(options.Flags, "--instance", "home")
	}
	c.System = systemtest.Up(t, options)
	var err error
	c.admin, err = client.Dial(t.Context(), c.Central, append(dial, client.WithToken(c.Token("admin")))...)
	must(t, err)
	t.Cleanup(func() { c.admin.Close() })
	c.join = c.NewToken("hosts", "instance")
	return c
}

// options are those of an instance whose application answers with the instance's name.
func (c *cluster) options(name string, functions ...string) systemtest.Options {
	return systemtest.Options{App: subject, Args: append([]string{name, c.ledger}, functions...),
		Join: c.Central, Token: c.join, Flags: []string{"--instance", name}, Plain: c.plain}
}

func (c *cluster) add(name string, functions ...string) *systemtest.System {
	c.t.Helper()
	return c.up(name, c.options(name, functions...))
}

func (c *cluster) up(name string, options systemtest.Options) *systemtest.System {
	c.t.Helper()
	s := systemtest.Up(c.t, options)
	c.await(name, "to run", func(m client.Member) bool { return m.State == protocol.StateRunning && int(m.PID) == s.PID() })
	return s
}

// member returns the zero Member for a name that nobody has.
func (c *cluster) member(name string) client.Member {
	members, _ := c.admin.Members(c.t.Context()) // none while central services are away
	if i := slices.IndexFunc(members, func(m client.Member) bool { return m.Name == name }); i >= 0 {
		return members[i]
	}
	return client.Member{}
}

func (c *cluster) await(name, what string, condition func(client.Member) bool) {
	c.t.Helper()
	testenv.Eventually(c.t, name+" "+what, func() bool { return condition(c.member(name)) })
}

// offered returns the instances that a logon gets, by name.
func (c *cluster) offered() string {
	c.t.Helper()
	logon, err := c.admin.Logon(c.t.Context(), "")
	must(c.t, err)
	var names []string
	for _, instance := range logon.Instances {
		names = append(names, instance.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// remote runs a command as on another host, with nothing but an address and a token.
func (c *cluster) remote(token string, args ...string) *systemtest.Process {
	cmd := c.Command(append(args, "--central", c.Central)...)
	cmd.Dir, cmd.Env = c.t.TempDir(), append(cmd.Environ(), "WEFT_TOKEN="+token)
	return systemtest.Start(c.t, cmd)
}

// order runs a remote command that must succeed.
func (c *cluster) order(args ...string) string {
	c.t.Helper()
	return c.remote(c.Token("admin"), args...).Exits(0)
}

// call calls one function port, on a connection of its own.
func (c *cluster) call(address, function, input string) (string, error) {
	c.t.Helper()
	pool, err := client.NewPool([]string{address}, client.PoolOptions{Token: c.Token("client"), MaxSilence: testenv.Patience})
	must(c.t, err)
	defer pool.Close()
	output, err := pool.Call(c.t.Context(), function, []byte(input))
	return string(output), err
}

func (c *cluster) expectAnswer(address, function, want string) {
	c.t.Helper()
	got, err := c.call(address, function, "x")
	must(c.t, err)
	equal(c.t, got, want)
}

func expectHTTP(t *testing.T, url string, status int, part string) {
	t.Helper()
	if got := systemtest.Get(url); got.Status != status || !strings.Contains(got.Body, part) {
		t.Errorf("%s gave %q, want %d and %q", url, got, status, part)
	}
}

// hold keeps a request open until /release.
func hold(t *testing.T, s *systemtest.System, requests int) {
	t.Helper()
	for range requests {
		go systemtest.Get(s.URL + "/hold")
	}
	s.Await("icm", "to hold the requests", func(row server.ProcessStatus) bool { return row.Counters["active"] >= int64(requests) })
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}

// summary has "instance/name:state" for each row of "weft ps --json".
func summary(t *testing.T, listing string) string {
	t.Helper()
	var rows []string
	for _, row := range decode[[]server.ProcessStatus](t, listing) {
		rows = append(rows, row.Instance+"/"+row.Name+":"+string(row.State))
	}
	return strings.Join(rows, " ")
}

// awaitSummary lists again and again, since a process that stalls misses a listing.
func awaitSummary(t *testing.T, list func() string, want string) {
	t.Helper()
	testenv.Eventually(t, "the processes "+want, func() bool { return summary(t, list()) == want })
}

// watch returns a function that waits for the next start, stop or failure of a member.
func (c *cluster) watch() (next func(name string) protocol.MemberEventKind) {
	c.t.Helper()
	w, err := c.admin.Watch(c.t.Context(), client.WatchOptions{})
	must(c.t, err)
	c.t.Cleanup(w.Close)
	return func(name string) protocol.MemberEventKind {
		c.t.Helper()
		ctx, cancel := context.WithTimeout(c.t.Context(), testenv.Patience)
		defer cancel()
		for {
			event, err := w.Next(ctx)
			if must(c.t, err); event.Member.Name == name && event.Kind != protocol.EventChange {
				return event.Kind
			}
		}
	}
}
