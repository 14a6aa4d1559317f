package queues_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func (s system) deploy(calledItself string, flags ...string) {
	s.t.Helper()
	s.Run(append(append([]string{"deploy"}, flags...), systemtest.BuildPlain(s.t, subject), s.gates, calledItself)...)
}

// converse sends bytes, and returns all that comes back until the server closes.
func (s system) converse(text string) string {
	s.t.Helper()
	conn := testenv.Must(net.Dial("tcp", s.Addr))
	defer conn.Close()
	testenv.Check(s.t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	testenv.Must(io.WriteString(conn, text))
	return string(testenv.Must(io.ReadAll(conn)))
}

func TestApplicationsKeepToTheirRoutesAndShareAQueue(t *testing.T) {
	s := upPlain(t, "[app]\nroutes = ['/one', '/reports']\n[deploy]\nprobation = '0s'")
	s.deploy("strict", "--create", "--name", "second", "--route", "/one/two", "--route", "*.example.com")
	s.get("/one/twofold").expect("200 one")
	s.get("/one/%74wo/x").expect("200 strict")
	s.get("/one", "Host", "Shop.Example.com:443").expect("200 strict")
	s.get("/one/x/../two").expect("400")
	systemtest.Contains(t, s.converse("GET /none HTTP/1.1\r\nHost: h\r\n\r\nGET http://a.example.com/one HTTP/1.1\r\nHost: h\r\n\r\n"),
		"404 Not Found", "strict") // and only its idle timeout ends this
	large := strings.Repeat("x", 8000)
	s.get("/one", "Cookie", large).expect("200 one")
	s.get("/one/two", "Cookie", large).expect("431")

	pool := s.pool(s.Token("client"), s.Calls)
	s.call(pool, "only.one", "").expect("one")
	s.call(pool, "only.strict", "").expect("strict")
	first, second := s.call(pool, "report", "a"), s.call(pool, "report", "a")
	s.awaitCounts("reports", 2, 0)
	s.open("a")
	systemtest.Contains(t, first.wait()+second.wait(), "one slot 1", "strict slot 1")
	s.refuses("the queue flaky means one thing in subject and another in second", "config", "set", "--app", "second", "app.queues.flaky.routes", "/other")

	s.deploy("canary", "--name", "subject", "--canary", "25")
	shares := map[string]int{}
	for reply := range strings.SplitSeq(s.converse(strings.Repeat("GET /one HTTP/1.1\r\nHost: h\r\n\r\n", 199)+"GET /one HTTP/1.0\r\n\r\n"), "HTTP/1.") {
		_, body, _ := strings.Cut(reply, "\r\n\r\n")
		shares[body]++
	}
	if shares["canary"] < 45 || shares["canary"] > 55 || shares["one"]+shares["canary"] != 200 {
		t.Errorf("got %v", shares)
	}
	s.call(pool, "only.canary", "").expect("canary")

	s.Run("stop", "second")
	s.get("/one/two").expect("503 the application second is stopped")
	s.get("/one").expect("200")
}

func TestOrdersReachOneInstanceOrAllAndCallsGoElsewhere(t *testing.T) {
	a := up(t, "[instance]\nname = 'a'")
	b := start(t, a.gates, "two", systemtest.Options{Config: "[instance]\nname = 'b'", Join: a.Central, Token: a.Token("admin")})
	a.Run("queue", "hold", "reports", "--at", "entrance", "--instance", "b")
	b.get("/reports/").expect("503 the queue is held")
	pool := a.pool(a.Token("client"), a.Calls, b.Calls)
	for range 6 {
		a.call(pool, "report", "").expect("one slot 1")
	}
	systemtest.Contains(t, a.Run("queue", "hold", "flaky", "--at", "exit"), "flaky is held at exit on a", "flaky is held at exit on b")
	var holds string
	for _, q := range systemtest.List[server.QueueStatus](a.System, "queues") {
		holds += fmt.Sprintf("%s %s %s, ", q.Instance, q.Name, q.Hold)
	}
	systemtest.Contains(t, holds, "a flaky exit, a reports , a subject , b flaky exit, b reports entrance, b subject , ")
	a.refuses(`no instance "c"`, "queues", "--instance", "c")

	b.Run("stop")
	testenv.Eventually(t, "b to be named as down", func() bool {
		p := systemtest.Start(t, a.Command("queue", "release", "flaky"))
		return p.Wait() == 0 && strings.Contains(p.Output(), "b is down and has missed this")
	})

	reader := a.NewToken("reader", "read")
	for command, allowed := range map[string]bool{"queues": true, "requests": false, "queue release flaky": false} {
		cmd := a.Command(append(strings.Fields(command), "--central", a.Central)...)
		cmd.Env = append(cmd.Environ(), "WEFT_TOKEN="+reader)
		if p := systemtest.Start(t, cmd); (p.Wait() == 0) != allowed || !allowed && !strings.Contains(p.Output(), "scope admin") {
			t.Errorf("weft %s with the scope read: %s", command, p.Output())
		}
	}
}
