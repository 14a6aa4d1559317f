package http_test

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/test/http/pattern"
)

const mib = 1 << 20

var uploadMiB = flag.Int("upload-mib", 256, "the size of the chunked upload, far above the memory that it may take")

// memory adds up a figure of /proc/PID/status for the ICM and the worker.
func (s site) memory(name string) int {
	return systemtest.Memory(s.Running("icm"), name) + systemtest.Memory(s.Running("worker"), name)
}

func (s site) expectGrowthBelow(before, limit int) {
	s.t.Helper()
	if grown := s.memory("VmHWM") - before; grown > limit {
		s.t.Errorf("memory grew by %d MiB, want at most %d", grown/mib, limit/mib)
	}
}

func expectPattern(t *testing.T, body io.Reader, size int) {
	t.Helper()
	got, err := pattern.Sum(body)
	equal(t, err, nil)
	equal(t, got, pattern.Of(size))
}

func TestSlowReadersBlockOnlyTheirOwnHandlers(t *testing.T) {
	t.Parallel()
	const readers, size = 50, 10_000_000
	s := upWith(t, systemtest.Options{Plain: true})
	before, icmBefore := s.memory("VmRSS"), systemtest.Memory(s.Running("icm"), "RssAnon")
	var bodies []io.Reader
	for range readers {
		c := dial(t, s.addr)
		_ = c.Conn.(*net.TCPConn).SetReadBuffer(256 << 10) // so that the kernel cannot take a whole reply
		body := c.send(get(doing(fmt.Sprint("copy ", size), "say finished"))).head()
		readExactly(t, body, pattern.String(10_000))
		bodies = append(bodies, io.MultiReader(pattern.Reader(10_000), body))
	}
	fast := dial(t, s.addr)
	for range 5 {
		expectPattern(t, fast.send(get(doing(fmt.Sprint("copy ", size)))).head(), size)
	}
	s.awaitCounter("worker", "active", readers)
	equal(t, strings.Contains(s.Output(), "finished"), false)
	s.expectGrowthBelow(before, 64*mib)

	for _, body := range bodies {
		expectPattern(t, body, size)
	}
	testenv.Eventually(t, "the ICM to return its buffers", func() bool {
		return systemtest.Memory(s.Running("icm"), "RssAnon") < icmBefore+8*mib
	})
}

func TestClosingReplyReachesAClientThatPauses(t *testing.T) {
	t.Parallel()
	const size = 32_000_000
	body := upPlain(t, "").send(get(doing(fmt.Sprint("copy ", size)), "Connection: close")).head()
	// The pauses are the scenario. The second outlasts the ICM's wait for the client's FIN.
	time.Sleep(2 * time.Second)
	rest := io.MultiReader(io.LimitReader(body, size-mib), pause(3*time.Second), body)
	expectPattern(t, rest, size)
}

// pause is a reader that takes its time to have nothing.
type pause time.Duration

func (p pause) Read([]byte) (int, error) {
	time.Sleep(time.Duration(p))
	return 0, io.EOF
}

func TestHugeChunkedUploadStreamsToASlowHandler(t *testing.T) {
	t.Parallel()
	size := *uploadMiB * mib
	s := upWith(t, systemtest.Options{Plain: true})
	before := s.memory("VmRSS")
	target, id := script("read 1", "say began", "read-slowly")
	c := s.send(request(http.MethodPost, target, "Transfer-Encoding: chunked") + "1\r\nx\r\n")
	s.AwaitOutput("began")
	if _, err := io.Copy(httputil.NewChunkedWriter(c), pattern.Reader(size)); err != nil {
		t.Fatal(err)
	}
	c.send("0\r\n\r\n").expect(http.StatusOK)
	contains(t, s.notes(id), fmt.Sprint("read-slowly: ", pattern.Of(size), " <nil>"))
	s.expectGrowthBelow(before, 32*mib)
}

func testEachFlushedEventArrivesBeforeTheNextIsWritten(t *testing.T, tw twins) {
	tw.onBoth(t, func(t *testing.T, s site) {
		var steps []string
		for i := range 5 {
			steps = append(steps, fmt.Sprintf("text data: %d\n\n", i), "flush", fmt.Sprint("gate ", i))
		}
		body := s.send(get(doing(steps...))).head()
		for i := range 5 {
			readExactly(t, body, fmt.Sprintf("data: %d\n\n", i))
			s.fetch(fmt.Sprint("/open?gate=", i))
		}
	})
}

func TestDroppedStreamsEndAndFreeTheirPlaces(t *testing.T) {
	t.Parallel()
	const streams = 200
	s := up(t, "app.slots = 2\nhttp.max_streams = 200")
	for _, drop := range []func(*client){func(c *client) { c.Close() }, (*client).reset, (*client).reset} {
		clients := map[string]*client{}
		for range streams {
			target, id := script("flush", "await-cancel", "flood")
			clients[id] = s.send(get(target))
			clients[id].head()
		}
		s.send(get(doing("flush", "await-cancel"))).expectRefusal(http.StatusServiceUnavailable, "too many open streams")
		for id, c := range clients {
			drop(c)
			contains(t, s.notes(id), "flood: broken connection")
		}
		s.awaitCounter("icm", "streams", 0)
		s.awaitCounter("icm", "active", 0)
	}
}

func testHalfClosedClientGetsItsReply(t *testing.T, tw twins) {
	tw.onBoth(t, func(t *testing.T, s site) {
		c := s.send(get(doing("await-cancel", "copy 5000000"))).closeWrite()
		expectPattern(t, c.head(), 5_000_000)
		c.expectEOF()

		target, id := script("read-all", "text done")
		equal(t, s.send(post(target, 200_000)+pattern.String(200_000)).closeWrite().expect(http.StatusOK).body, "done")
		contains(t, s.notes(id), fmt.Sprint(pattern.Of(200_000), " <nil>"))

		target, id = script("read-all")
		s.send(post(target, 10) + "short").closeWrite()
		contains(t, s.notes(id), "unexpected EOF")
	})
}

func testHandlerSetsTransferEncodingAndCookies(t *testing.T, tw twins) {
	steps, want := []string{"header Transfer-Encoding=chunked"}, []string{"Transfer-Encoding: chunked"}
	for _, cookie := range []string{"e=5", "a=1", "d=4", "b=2", "c=3"} {
		steps, want = append(steps, "header Set-Cookie="+cookie), slices.Insert(want, len(want)-1, "Set-Cookie: "+cookie)
	}
	raw, err := io.ReadAll(tw.weft.send(get(doing(append(steps, "text hello")...), "Connection: close")))
	equal(t, err, nil)
	head, body, _ := strings.Cut(string(raw), "\r\n\r\n")
	got := slices.DeleteFunc(strings.Split(head, "\r\n")[1:], func(line string) bool {
		return strings.HasPrefix(line, "Date") || strings.HasPrefix(line, "Connection")
	})
	equal(t, strings.Join(got, "|"), strings.Join(want, "|"))
	equal(t, body, "5\r\nhello\r\n0\r\n\r\n")
}

func TestBodiesFarLargerThanTheRingFlowBothWaysAtOnce(t *testing.T) {
	t.Parallel()
	s := upWith(t, systemtest.Options{Plain: true})
	before := s.memory("VmRSS")
	// Together these have more credit than a ring has room.
	var echoes sync.WaitGroup
	for _, rings := range []int{100, 20, 20, 20, 20, 20} {
		size := rings * protocol.HTTPRingSize
		c := s.send(post(doing("duplex", "echo"), size))
		go func() { _, _ = io.Copy(c, pattern.Reader(size)) }() // a failure shows in the echo
		body := c.head()
		echoes.Go(func() { expectPattern(t, body, size) })
	}
	echoes.Wait()
	s.expectGrowthBelow(before, 32*mib)
}

func TestTenThousandStreamsStayOpenByDefault(t *testing.T) {
	t.Parallel()
	const streams = 10_000
	testenv.Descriptors(t, streams+2000)
	s := upWith(t, systemtest.Options{Plain: true})
	target := "/script?do=flush&do=gate+all&do=text+end"
	var bodies []io.Reader
	for range streams {
		bodies = append(bodies, s.send(get(target)).head())
	}
	s.awaitCounter("icm", "streams", streams)
	s.fetch("/open?gate=all")
	for _, body := range bodies {
		readExactly(t, body, "end")
	}
}
