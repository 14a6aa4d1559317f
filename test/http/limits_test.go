package http_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/test/http/pattern"
)

func testBadRequestsAreRefusedWithAReasonAndAClose(t *testing.T, tw twins) {
	s := tw.weft
	const te = "Transfer-Encoding: chunked"
	for _, bad := range []struct {
		text   string
		status int
		reason string
	}{
		{post("/fields", 5, te) + "0\r\n\r\n", 400, "both Transfer-Encoding and Content-Length"},
		{post("/fields", 5, "Content-Length: 6"), 400, "Content-Length"},
		{get("/fields", "Content-Length: +5"), 400, "Content-Length"},
		{get("/fields", te, te), 400, "chunked"},
		{get("/fields", "Transfer-Encoding : chunked"), 400, "header name"},
		{get("/fields", "Transfer-Encoding: gzip, chunked"), 501, "chunked"},
		{"POST /fields HTTP/1.0\r\n" + te + "\r\n\r\n", 400, "HTTP/1.0"},
		{get("/fields", te) + "5\nhello\r\n0\r\n\r\n", 400, "chunk"},
		{get("/fields", te) + "3\r\nhello\r\n0\r\n\r\n", 400, "chunk"},
		{get("/fields", "Host: second"), 400, "Host"},
		{"GET /fields HTTP/1.1\r\n\r\n", 400, "Host"},
		{get("/%zz"), 400, "target"},
		{"GET /fields HTTP/2.0\r\n\r\n", 505, "HTTP/1.1"},
		{"\x16\x03\x01\x02\x00\x01", 400, "TLS ends at the proxy"},
		{"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n" + get("/peer"), 400, "proxy_from"},
		{get("/fields", "Big: "+pattern.String(3<<20)), 431, "too long"},
	} {
		s.send(bad.text+get(doing("say smuggled"))).expectRefusal(bad.status, bad.reason)
	}
	s.fetch(doing("say last"))
	s.AwaitOutput("last")
	equal(t, strings.Contains(s.Output(), "smuggled"), false)
}

func TestEveryWaitHasItsTimeout(t *testing.T) {
	t.Parallel()
	for key, test := range map[string]func(*testing.T, site){
		"header_timeout": func(_ *testing.T, s site) {
			c := s.send("GET / HTTP/1.1\r\nSlow: ")
			go func() { // progress must not buy time
				for _, err := c.Write([]byte("x")); err == nil; _, err = c.Write([]byte("x")) {
					time.Sleep(20 * time.Millisecond)
				}
			}()
			c.expectRefusal(http.StatusRequestTimeout, "head took too long")
		},
		"body_timeout": func(t *testing.T, s site) {
			target, id := script("read-all")
			s.send(post(target, 10)+"half").expectRefusal(http.StatusRequestTimeout, "body stalled")
			contains(t, s.notes(id), "unexpected EOF")
		},
		"reply_timeout": func(_ *testing.T, s site) {
			stream := s.send(get(doing("flush", "gate later", "text still open"))).head()
			s.send(get(doing("await-cancel"))).expectRefusal(http.StatusGatewayTimeout, "did not reply")
			s.send(get("/open?gate=later"))
			readExactly(s.t, stream, "still open")
		},
		"send_timeout": func(t *testing.T, s site) {
			target, id := script("flood")
			s.send(get(target))
			contains(t, s.notes(id), "broken connection")
		},
		"idle_timeout": func(_ *testing.T, s site) {
			c := s.send(get("/pid"))
			c.expect(http.StatusOK)
			c.expectEOF()
		},
		"queue_timeout": func(_ *testing.T, s site) {
			s.occupy()
			s.send(get("/pid")).expectRefusal(http.StatusServiceUnavailable, "no worker had a free slot")
		},
	} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			test(t, upPlain(t, fmt.Sprintf("app.slots = 1\nhttp.%s = \"2s\"", key)))
		})
	}
}

// occupy takes a slot until the returned function is called.
func (s site) occupy() (release func()) {
	s.t.Helper()
	c := s.send(post(doing("read-all"), 1, "Expect: 100-continue"))
	c.expect(http.StatusContinue)
	return func() { c.send("x").expect(http.StatusOK) }
}

func TestQueueIsBoundedAndServedInOrder(t *testing.T) {
	t.Parallel()
	s := up(t, "app.slots = 1\nhttp.queue_length = 4\nhttp.loops = 2")
	release := s.occupy()
	var waiting []*client
	for i := range 4 {
		waiting = append(waiting, s.send(get(fmt.Sprint("/once?", i))))
		s.awaitCounter("icm", "queued", i+1)
	}
	refusal := s.send(get("/once?refused")).expectRefusal(http.StatusServiceUnavailable, "queue is full")
	equal(t, refusal.header.Get("Retry-After"), "1")
	s.fetch("/_weft/live")

	waiting[1].Close()
	s.awaitCounter("icm", "queued", 3)
	release()
	for _, i := range []int{0, 2, 3} {
		waiting[i].expect(http.StatusOK)
	}
	s.AwaitOutput(`\] ran 0\n\S+ ran 2\n\S+ ran 3\n`)
}

func TestLeastBusyWorkerGetsTheRequest(t *testing.T) {
	t.Parallel()
	s := upPlain(t, "app.workers = 2")
	s.occupy()
	busy := s.Await("worker", "to be busy", func(row processStatus) bool { return row.Counters["active"] == 1 }).PID
	idle, c := fmt.Sprint(s.Running("worker", busy)), dial(t, s.addr)
	for range 20 {
		equal(t, c.send(get("/pid")).expect(http.StatusOK).body, idle)
	}
}

func TestHijackedConnectionsCountAsStreamsAndHoldNoSlot(t *testing.T) {
	t.Parallel()
	s := up(t, "app.slots = 1\nhttp.max_streams = 2")
	first := s.hijack()
	s.hijack()
	target, id := script("hijack")
	s.send(get(target)).expectRefusal(http.StatusServiceUnavailable, "too many open streams")
	equal(t, s.notes(id), "hijack: refused")
	first.Close()
	s.awaitCounter("icm", "streams", 1)
	s.hijack()
}

// hijack returns a connection that a handler has taken over and echoes.
func (s site) hijack() *client {
	s.t.Helper()
	c := s.send(get(doing("hijack")))
	readExactly(s.t, c.reader, fmt.Sprintf("%v > %v\n", c.LocalAddr(), c.RemoteAddr()))
	return c
}

func TestConnectionsBeyondTheLimitGet503(t *testing.T) {
	t.Parallel()
	s := upPlain(t, "http.max_connections = 3")
	var open []*client
	for range 3 {
		open = append(open, s.send(get("/pid")))
		open[len(open)-1].expect(http.StatusOK)
	}
	refused := s.send(get("/pid"))
	refused.expectRefusal(http.StatusServiceUnavailable, "too many connections")
	refused.Close()
	open[0].Close()
	s.awaitCounter("icm", "connections", 2)
	s.fetch("/pid")
}

func TestICMWithoutDescriptorsWaitsAndRecovers(t *testing.T) {
	t.Parallel()
	s := upPlain(t, "")
	icm, established := s.Running("icm"), s.send(get("/pid"))
	established.expect(http.StatusOK)
	var usual unix.Rlimit
	equal(t, unix.Prlimit(icm, unix.RLIMIT_NOFILE, nil, &usual), nil)
	equal(t, unix.Prlimit(icm, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: usual.Max}, nil), nil)

	waiting := s.send(get("/pid"))
	established.send(get("/pid")).expect(http.StatusOK)
	inARow := 0
	testenv.Eventually(t, "the ICM to sleep rather than spin on the failing accept", func() bool {
		if inARow++; !systemtest.EveryThread(icm, "S") {
			inARow = 0
		}
		return inARow == 5
	})
	s.awaitCounter("icm", "accepted", 1)

	equal(t, unix.Prlimit(icm, unix.RLIMIT_NOFILE, &usual, nil), nil)
	waiting.expect(http.StatusOK)
	equal(t, s.Running("icm"), icm)
}

func TestLowDescriptorLimitBecomesAConnectionLimit(t *testing.T) {
	t.Parallel()
	s := upWith(t, systemtest.Options{Plain: true, Prefix: "ulimit -n 200"})
	served := 0
	for ; served < 200; served++ {
		if r, _ := s.send(get("/pid")).tryReply(http.MethodGet); r.status != http.StatusOK {
			contains(t, r.body, "too many connections")
			break
		}
	}
	equal(t, served, 100)
	contains(t, s.Run("restart", "probe"), "restarted") // descriptors are left for its link
}

func TestAccessLogHasALineOfJSONForEachRequest(t *testing.T) {
	t.Parallel()
	s := up(t, `http.access_log = "access.log"`)
	c := s.send(get("/fields/\"\\\xff"))
	c.expect(http.StatusOK)
	c.send(get("/bin/status/418")).expect(http.StatusTeapot)
	c.send("nonsense\r\n\r\n").expect(http.StatusBadRequest)
	c.Close()
	s.Run("stop")

	file, err := os.Open(filepath.Join(s.Home, "access.log"))
	equal(t, err, nil)
	defer file.Close()
	var got []string
	for decoder := json.NewDecoder(file); ; {
		var line struct {
			Remote, Method, Target string
			Status                 int
		}
		if err := decoder.Decode(&line); err != nil {
			equal(t, err, io.EOF)
			break
		}
		equal(t, line.Remote, c.LocalAddr().String())
		got = append(got, line.Method+" "+line.Target+" "+strconv.Itoa(line.Status))
	}
	equal(t, strings.Join(got, "|"), "GET /fields/\"\\ÿ 200|GET /bin/status/418 418|  400")
}
