package haproxy_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/net/http2"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

var (
	// Whether HAProxy notices within a delay depends on the machine's speed, so by default the test waits until it has.
	drainDelay = flag.Duration("drain-delay", 0, "stop instances by a signal alone, with this http.drain_delay")
	pause      = flag.Duration("pause", 20*time.Millisecond, "between the requests of one client")
)

func TestPrintedConfiguration(t *testing.T) {
	s := newSite(t)
	t.Run("advice", s.advice)
	t.Run("client's address", s.clientsAddress)
	t.Run("redirect", s.redirect)
	t.Run("stickiness", s.stickiness)
	t.Run("WebSockets", s.webSockets)
	t.Run("compression", s.compression)
	t.Run("agent and abandoned requests", s.agent)
	t.Run("function port", s.functionPort)
	s.restartsUnderLoad(t) // what these two start must outlast them
	s.placement(t)
}

func (s *site) advice(t *testing.T) {
	contains(t, s.proxy.Config, "retries 0", `proxy_from = ["127.0.0.1"]`, `c has no agent check`, "weft config set http.drain_delay 3s")
	token := testenv.Must(s.central.Command("token", "create", "reader", "read").Output())
	remote := s.central.Command("haproxy", "--central", s.central.Central, "--json")
	remote.Env = append(remote.Environ(), "WEFT_TOKEN="+strings.TrimSpace(string(token)))
	systemtest.Start(t, remote).Exits(0, `"notes": [`, "server c 127.0.0.1:", "user haproxy")
}

func (s *site) clientsAddress(t *testing.T) {
	var local net.Addr
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { local = info.Conn.LocalAddr() }}
	replies := map[string]string{}
	testenv.Eventually(t, "every instance to answer", func() bool {
		request := s.request(t, "/peer", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: http", "Forwarded: for=192.0.2.1")
		response, err := s.web.Do(request.WithContext(httptrace.WithClientTrace(t.Context(), trace)))
		must(t, err)
		defer response.Body.Close()
		name, rest, _ := strings.Cut(string(testenv.Must(io.ReadAll(response.Body))), " ")
		replies[name] = response.Proto + " " + rest
		return !slices.ContainsFunc(names, func(name string) bool { return replies[name] == "" })
	})
	const fields = " [127.0.0.1] [https] []"
	for _, name := range []string{"a", "b"} {
		contains(t, replies[name], fmt.Sprintf(`HTTP/2.0 %v "example.com"%s`, local, fields))
	}
	contains(t, replies["c"], `""`+fields)
}

func (s *site) redirect(t *testing.T) {
	response, err := systemtest.Web.Transport.RoundTrip(testenv.Must(http.NewRequest(http.MethodGet, "http://"+s.plain+"/a%20b?c=d", nil)))
	must(t, err)
	defer response.Body.Close()
	contains(t, response.Status+" "+response.Header.Get("Location"), "308 Permanent Redirect https://"+s.https+"/a%20b?c=d")
}

func (s *site) stickiness(t *testing.T) {
	for range names {
		response, err := s.web.Do(s.request(t, "/login"))
		must(t, err)
		home, failure, _ := strings.Cut(string(testenv.Must(io.ReadAll(response.Body))), " ")
		response.Body.Close()
		if cookies := response.Cookies(); len(cookies) != 1 || !cookies[0].Secure {
			t.Fatalf("the cookies are %v: %s", cookies, failure)
		}
		cookie := response.Cookies()[0]
		for range 2 * len(names) {
			contains(t, s.get(t, "/", "Cookie: theme=dark; "+cookie.Name+"="+cookie.Value), home+" v1")
		}
	}
}

func (s *site) webSockets(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	newer := &http2.Transport{TLSClientConfig: s.trust.Clone()} //nolint:staticcheck // it takes the field :protocol
	for range names {
		//nolint:bodyclose // the socket owns it
		socket, _, err := websocket.Dial(ctx, "wss://"+s.https+"/socket", &websocket.DialOptions{HTTPClient: s.older()})
		must(t, err)
		must(t, socket.Write(ctx, websocket.MessageText, []byte("hello")))
		_, echo, err := socket.Read(ctx)
		must(t, err)
		contains(t, string(echo), "hello")
		must(t, socket.CloseNow())
	}

	// Browsers open theirs within an HTTP/2 connection (RFC 8441).
	const maskedHello, hello = "\x81\x85\x00\x00\x00\x00hello", "\x81\x05hello"
	input, frames := io.Pipe()
	defer frames.Close()
	request := s.request(t, "/socket", ":protocol: websocket", "Sec-WebSocket-Version: 13").WithContext(ctx)
	request.Method, request.Body = http.MethodConnect, input
	response, err := newer.RoundTrip(request) //nolint:staticcheck // net/http refuses the field :protocol
	must(t, err)
	defer response.Body.Close()
	testenv.Must(io.WriteString(frames, maskedHello))
	contains(t, string(testenv.Must(io.ReadAll(io.LimitReader(response.Body, int64(len(hello)))))), hello)
}

func (s *site) compression(t *testing.T) {
	large, err := s.web.Do(s.request(t, "/large"))
	must(t, err)
	defer large.Body.Close()
	if body := string(testenv.Must(io.ReadAll(large.Body))); !large.Uncompressed || body != strings.Repeat("word ", 100_000) || large.Trailer.Get("Count") != "100000" {
		t.Errorf("%d bytes with %v and %v", len(body), large.Header, large.Trailer)
	}
	stream, err := s.web.Do(s.request(t, "/events"))
	must(t, err)
	defer stream.Body.Close()
	if line, err := bufio.NewReader(stream.Body).ReadString('\n'); !stream.Uncompressed || line != "data: first\n" {
		t.Errorf("%q with %v: %v", line, stream.Header, err)
	}
}

func (s *site) agent(t *testing.T) {
	ctx, abandon := context.WithCancel(t.Context())
	defer abandon()
	for range 4 * len(names) {
		go systemtest.Fetch(s.web, s.request(t, "/hold").WithContext(ctx))
	}
	s.await(t, "a", "weight", `[1-8]?\d`)
	abandon()
	for _, instance := range s.instances {
		instance.Await("icm", "to drop the abandoned requests", func(row server.ProcessStatus) bool { return row.Counters["active"] == 0 })
	}
}

// callAround calls through a new connection for each instance, and returns who has answered.
func (s *site) callAround(t *testing.T) (labels string) {
	for range names {
		pool, err := client.NewPool([]string{s.functions}, client.PoolOptions{Token: s.central.Token("client"), TLS: s.trust.Clone()})
		must(t, err)
		defer pool.Close()
		label, err := pool.Call(t.Context(), "label", nil)
		must(t, err)
		labels += string(label)
	}
	return labels
}

func (s *site) functionPort(t *testing.T) {
	var labels string
	testenv.Eventually(t, "every instance to take calls", func() bool {
		labels += s.callAround(t)
		return strings.Contains(labels, "a") && strings.Contains(labels, "b") && strings.Contains(labels, "c")
	})
}

func (s *site) restartsUnderLoad(t *testing.T) {
	if *drainDelay > 0 {
		s.central.Run("config", "set", "http.drain_delay", drainDelay.String())
	}
	load := s.startLoad(t)
	for _, name := range names {
		load.awaitAll(t, "v1")
		if *drainDelay == 0 {
			s.drain(t, name)
		}
		s.instances[name].Signal(syscall.SIGTERM)
		s.instances[name].Exits(0)
		s.instances[name] = systemtest.Launch(t, s.options[name])
		if s.instances[name].Running("worker"); *drainDelay == 0 {
			s.instances[name].Run("resume", name)
		}
	}
	load.awaitAll(t, "v1")
	s.central.Run("deploy", systemtest.Build(t, subject), "v2")
	load.awaitAll(t, "v2")
	s.central.Run("rollback", "subject")
	load.awaitAll(t, "v1")
	for _, name := range names {
		s.central.Run("instance", "restart", name)
	}
	load.awaitAll(t, "v1")
	load.stop()
	t.Logf("%d requests", load.replies.Load())
}

func (s *site) drain(t *testing.T, name string) {
	s.central.Run("drain", name)
	s.await(t, name, "check_status", `(\* )?L7STS`)
	s.await(t, name, "status", "DOWN.*")
	s.await(t, name, "scur", "0")
	if labels := s.callAround(t); strings.Contains(labels, name) {
		t.Errorf("%s is drained, and calls went to %s", name, labels)
	}
}

// placement adds an application that runs on one instance only.
func (s *site) placement(t *testing.T) {
	s.central.Run("config", "set", "--app", "subject", "routes", "/", "/part/common", "www.part.example.com")
	s.central.Run("deploy", "--create", "--name", "part", "--route", "/part", "--route", "*.part.example.com", "--route", "/it's$",
		"--route", "/caf%C3%A9", systemtest.Build(t, subject), "part")
	s.central.Run("config", "set", "--app", "part", "instances", "b")
	s.proxy.Signal(syscall.SIGTERM)
	s.proxy.Wait()
	s.web.CloseIdleConnections()
	s.startProxy()
	for target, want := range map[string]string{
		"example.com/part": "b part", "example.com/part/x": "b part", "example.com/it's$": "b part", "X.Part.example.com:443/": "b part",
		"example.com/caf%c3%a9/x": "b part", "example.com/p%61rt": "b part",
		"example.com/parts": "v1", "example.com/part/common": "v1", "www.part.example.com/part": "v1",
	} {
		host, path, _ := strings.Cut(target, "/")
		for range names {
			contains(t, target+" "+s.get(t, "/"+path, "Host: "+host), " "+want)
		}
	}
}
