// Package http_test tries the whole HTTP path, from a client's socket to a
// handler, with real processes.
package http_test

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestMain(m *testing.M) {
	// net/http has quirks that only a rare handler meets. Pass -rapid.seed=0 to look for more.
	_ = flag.Set("rapid.seed", "1") // the flag exists
	systemtest.Main(m)
}

const probe = "test/http/probe"

type processStatus = server.ProcessStatus

// site is a server that runs the probe.
type site struct {
	*systemtest.System // nil for net/http alone
	t                  *testing.T
	addr               string
}

func upWith(t *testing.T, options systemtest.Options) site {
	t.Helper()
	options.App = probe
	system := systemtest.Up(t, options)
	return site{system, t, system.Addr}
}

func up(t *testing.T, config string, args ...string) site {
	t.Helper()
	return upWith(t, systemtest.Options{Config: config, Args: args})
}

// upPlain is for what the race detector has little to say about, or makes slow.
func upPlain(t *testing.T, config string, args ...string) site {
	t.Helper()
	return upWith(t, systemtest.Options{Config: config, Args: args, Plain: true})
}

// alone runs the probe on net/http.
func alone(t *testing.T, args ...string) site {
	t.Helper()
	process := systemtest.Start(t, exec.Command(systemtest.BuildPlain(t, probe), args...))
	return site{t: t, addr: process.AwaitOutput(`listening on (\S+)\n`)[1]}
}

// twins are the probe under Weft and under net/http.
type twins struct{ weft, netHTTP site }

// in returns the twins for a subtest.
func (tw twins) in(t *testing.T) twins {
	tw.weft.t, tw.netHTTP.t = t, t
	return tw
}

// onBoth runs a test against Weft, and against net/http to prove that it expects the right thing.
func (tw twins) onBoth(t *testing.T, test func(*testing.T, site)) {
	t.Run("weft", func(t *testing.T) { test(t, tw.in(t).weft) })
	t.Run("net-http", func(t *testing.T) { test(t, tw.in(t).netHTTP) })
}

var lastID atomic.Int64

// script returns the target of a request whose handler takes these steps, and the ID of its notes.
func script(steps ...string) (target, id string) {
	id = fmt.Sprint(lastID.Add(1))
	return "/script?" + url.Values{"id": {id}, "do": steps}.Encode(), id
}

func doing(steps ...string) string {
	target, _ := script(steps...)
	return target
}

// request returns the head of an HTTP/1.1 request.
func request(method, target string, fields ...string) string {
	return method + " " + target + " HTTP/1.1\r\n" + strings.Join(append([]string{"Host: probe"}, fields...), "\r\n") + "\r\n\r\n"
}

func get(target string, fields ...string) string { return request(http.MethodGet, target, fields...) }

func post(target string, length int, fields ...string) string {
	return request(http.MethodPost, target, append(fields, fmt.Sprint("Content-Length: ", length))...)
}

// client is one connection.
type client struct {
	net.Conn
	t      *testing.T
	reader *bufio.Reader
}

func dial(t *testing.T, addr string) *client {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	return newClient(t, conn)
}

func newClient(t *testing.T, conn net.Conn) *client {
	t.Cleanup(func() { conn.Close() })
	return wrap(t, conn)
}

func wrap(t *testing.T, conn net.Conn) *client {
	_ = conn.SetDeadline(time.Now().Add(2 * testenv.Patience))
	return &client{conn, t, bufio.NewReader(conn)}
}

// send opens a connection and writes to it.
func (s site) send(text string) *client {
	s.t.Helper()
	return dial(s.t, s.addr).send(text)
}

// fetch returns the body of a reply, which must be 200.
func (s site) fetch(target string) string {
	s.t.Helper()
	c := s.send(get(target))
	defer c.Close()
	return c.expect(http.StatusOK).body
}

// notes waits for a script to end and returns the outcomes of its steps.
func (s site) notes(id string) string {
	s.t.Helper()
	return s.fetch("/notes?id=" + id)
}

func (s site) awaitCounter(role, name string, want int) {
	s.t.Helper()
	s.Await(role, fmt.Sprintf("to count %d %s", want, name), func(row processStatus) bool {
		return row.Counters != nil && row.Counters[name] == int64(want)
	})
}

func (c *client) send(text string) *client {
	c.t.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		c.t.Fatal(err)
	}
	return c
}

// reply is a response whose body has been read, or is left to be.
type reply struct {
	status          int
	header, trailer http.Header
	proto           string
	length          int64
	chunked, closes bool
	stream          io.Reader
	body            string
}

func (c *client) tryHead(method string) (reply, error) {
	r, err := http.ReadResponse(c.reader, &http.Request{Method: method}) //nolint:bodyclose // the connection is closed instead
	if err != nil {
		return reply{}, err
	}
	if r.Trailer == nil {
		r.Trailer = http.Header{} // so that unannounced ones show in the copy
	}
	return reply{
		status: r.StatusCode, header: r.Header, trailer: r.Trailer, proto: r.Proto, length: r.ContentLength,
		chunked: len(r.TransferEncoding) > 0, closes: r.Close, stream: r.Body,
	}, nil
}

func (c *client) tryReply(method string) (reply, error) {
	r, err := c.tryHead(method)
	if err != nil {
		return r, err
	}
	body, err := io.ReadAll(r.stream)
	r.body, r.stream = string(body), nil
	return r, err
}

// head reads the head of a reply with status 200 and returns its body.
func (c *client) head() io.Reader {
	c.t.Helper()
	r, err := c.tryHead(http.MethodGet)
	if err != nil || r.status != http.StatusOK {
		c.t.Fatalf("got status %d and error %v, want 200", r.status, err)
	}
	return r.stream
}

func (c *client) expect(status int) reply {
	c.t.Helper()
	r, err := c.tryReply(http.MethodGet)
	if err != nil || r.status != status {
		c.t.Fatalf("got status %d, body %.200q and error %v, want %d", r.status, r.body, err, status)
	}
	return r
}

// expectRefusal wants an error reply that gives a reason, and then a clean close.
func (c *client) expectRefusal(status int, reason string) reply {
	c.t.Helper()
	r := c.expect(status)
	contains(c.t, r.body, reason)
	c.expectEOF()
	return r
}

func (c *client) expectEOF() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.reader); err != nil || len(rest) > 0 {
		c.t.Fatalf("got %.200q and error %v, want the end of the connection", rest, err)
	}
}

func (c *client) closeWrite() *client {
	_ = c.Conn.(*net.TCPConn).CloseWrite() // a failure shows in what is read next
	return c
}

func (c *client) reset() {
	_ = c.Conn.(*net.TCPConn).SetLinger(0) // fails only if it is closed
	c.Close()
}

func readExactly(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %.200q and error %v, want %.200q", got, err, want)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.2000s\nwant %.2000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%.2000q lacks %q", text, part)
	}
}
