package upgrade_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

// With no grace, an ordinary drain would cut streams and idle connections at once.
const impatient = `
app.stream_grace = "0s"
app.queues.narrow = { parallel = 1, wait = "1h", routes = ["/narrow"] }
`

func TestReload(t *testing.T) {
	shared := up(t, systemtest.Options{App: "test/upgrade/subject", Config: impatient})
	worker := shared.Running("worker")
	for _, step := range []struct {
		name string
		run  func(*testing.T, site)
	}{
		{"everything carries on", everythingCarriesOn},
		{"no request fails behind HAProxy", noRequestFailsBehindHAProxy},
		{"what is bad leaves the old ICM serving", whatIsBadLeavesTheOldICMServing},
		{"settings are applied or named", settingsAreAppliedOrNamed},
		{"listeners come and go", listenersComeAndGo},
		{"old ICMs are bounded", oldICMsAreBounded},
		{"a crashed process comes back as it was", aCrashedProcessComesBackAsItWas},
	} {
		t.Run(step.name, func(t *testing.T) {
			s := shared
			s.t = t
			s.configure()
			s.installRelease("", ":")
			step.run(t, s)
		})
	}
	equal(t, shared.Running("worker"), worker)
	aNewWorkerLeavesNoICMWithout(t, shared)
	contains(t, shared.Run("audit"), "instance reload", "weft reload to ", "; applied http.", "not reloaded: ")

	stream := shared.stream("never")
	shared.installRelease("", ":")
	shared.mustReload()
	shared.Signal(syscall.SIGTERM) // a stop does not wait for http.reload_grace
	expectCut(t, stream)
	shared.Exits(0)
}

func expectCut(t *testing.T, stream io.Reader) {
	t.Helper()
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("a stream that was cut ended like a whole one")
	}
}

// idleConnection has carried one request, and returns a function that sends the next.
func (s site) idleConnection() (ask func() (closes bool, err error)) {
	conn := testenv.Must(net.Dial("tcp", s.Addr))
	s.t.Cleanup(func() { conn.Close() })
	reader := bufio.NewReader(conn)
	ask = func() (bool, error) {
		fmt.Fprint(conn, "POST /echo HTTP/1.1\r\nHost: h\r\nContent-Length: 0\r\n\r\n")
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return false, err
		}
		if response.Close {
			conn.Close()
		}
		return response.Close, response.Body.Close()
	}
	testenv.Must(ask())
	return ask
}

func everythingCarriesOn(t *testing.T, s site) {
	browser := &http.Client{Jar: testenv.Must(cookiejar.New(nil)), Transport: systemtest.Web.Transport}
	equal(t, systemtest.Post(browser, s.URL+"/visit", nil).Text(), "1 <nil>")
	s.Run("daemon", "start", "tally", "--name", "one")
	contains(t, s.Run("daemon", "send", "tally/one", "--reply", "a=1"), "count=1")
	conn, _, err := websocket.Dial(t.Context(), s.URL+"/ws", nil) //nolint:bodyclose // the library does
	check(t, err)
	socket, stream, idle, pool := websocket.NetConn(t.Context(), conn, websocket.MessageText), s.stream("all"), s.idleConnection(), s.connector()
	defer socket.Close()

	body, sender := io.Pipe()
	upload := systemtest.InBackground(func() systemtest.Reply { return systemtest.Post(systemtest.Web, s.URL+"/echo", body) })
	fmt.Fprint(sender, "before and ")
	call := systemtest.InBackground(func() error {
		_, err := pool.Call(t.Context(), "hold", []byte("call"))
		return err
	})
	narrow := func() int { return systemtest.Get(s.URL + "/narrow?all").Status }
	first, second := systemtest.InBackground(narrow), systemtest.InBackground(narrow)
	s.AwaitOutput("at gate call")
	old := s.Await("icm", "to have all of them", func(row server.ProcessStatus) bool { return row.Counters["queued"] == 1 && row.Counters["active"] == 5 })

	installed := s.install(realWeft(t))
	contains(t, s.Run("reload"), "reloaded: the ICM runs "+s.installed)
	s.expectBinary(s.Running("icm", old.PID), installed)
	s.Await("icm", "to linger", func(row server.ProcessStatus) bool { return row.PID == old.PID && row.State == "draining" })
	testenv.Eventually(t, "the old ICM to send connections away", func() bool { return testenv.Must(idle()) })

	fmt.Fprint(sender, "after")
	sender.Close()
	s.open("all")
	s.open("call")
	equal(t, (<-upload).Text(), "before and after")
	equal(t, string(testenv.Must(io.ReadAll(stream))), "the end")
	check(t, <-call)
	equal(t, [2]int{<-first, <-second}, [2]int{http.StatusOK, http.StatusOK})
	s.awaitExit(old.PID)

	fmt.Fprintln(socket, "still here")
	equal(t, testenv.Must(bufio.NewReader(socket).ReadString('\n')), "still here\n")
	check(t, calling(t, pool)())
	equal(t, systemtest.Post(browser, s.URL+"/visit", nil).Text(), "2 <nil>")
	contains(t, s.Run("daemon", "send", "tally/one", "--reply", "a=1"), "count=2")

	instance := decode[[]struct{ Name string }](t, s.Run("instances", "--json"))[0].Name
	contains(t, s.Refused("drain", instance, "--timeout", "1ms"), "not quiet") // only the worker knows of the WebSocket
	s.Run("resume", instance)
}

func (s site) countedRequests() (count int64) {
	request := testenv.Must(http.NewRequest(http.MethodGet, s.AdminURL+"/metrics", nil))
	request.Header.Set("Authorization", "Bearer "+s.Token("admin"))
	for line := range strings.Lines(systemtest.Fetch(systemtest.Web, request).Text()) {
		if _, value, _ := strings.Cut(line, "} "); strings.HasPrefix(line, "weft_icm_requests_total{") {
			testenv.Must(fmt.Sscan(value, &count))
		}
	}
	return count
}

func noRequestFailsBehindHAProxy(t *testing.T, s site) {
	proxy := behindHAProxy(t, s.Addr)
	check(t, posting(t, proxy)())
	var before int64
	testenv.Eventually(t, "the metrics", func() bool { before = s.countedRequests(); return before > 0 })
	traffic := startLoad(t, calling(t, s.connector()), posting(t, s.URL), posting(t, proxy), posting(t, proxy), posting(t, proxy))
	for range 3 {
		traffic.advance()
		s.mustReload()
	}
	traffic.advance()
	counts := traffic.stop()
	testenv.Eventually(t, "every request to be counted once", func() bool { return s.countedRequests()-before == counts[1]+counts[2]+counts[3]+counts[4] })
}

func whatIsBadLeavesTheOldICMServing(t *testing.T, s site) {
	s.AwaitRunning()
	icm := s.Running("icm")
	refused := func(reasons ...string) {
		t.Helper()
		_, err := s.reload()
		contains(t, fmt.Sprint(err), reasons...)
		equal(t, s.Running("icm"), icm)
		equal(t, systemtest.Get(s.URL+"/_weft/ready").Status, http.StatusOK)
	}
	for line, reason := range map[string]string{
		"http.idel_timeout = '1s'":        `weft.toml:1: unknown key "http.idel_timeout"`,
		"http.max_connections = 0":        "http.max_connections",
		"http.access_log = 'nowhere/log'": "cannot write the access log",
	} {
		s.configure(line)
		refused(reason)
	}
	check(t, os.Remove(s.Home+"/weft.toml"))
	refused("cannot read the configuration")

	s.configure("http.readiness_path = '/never'")
	s.installRelease(`s/"ring","version":1/"ring","version":2/`, ":")
	refused("has version 2 of the ring format, and the controller has 1", "upgrade the controller")
	s.installRelease(`s/"icm","version":1/"icm","version":0/`, ":")
	refused("has version 0 of the icm format", "install a newer weft")
	s.installRelease("", "echo out of yarn >&2; exit 3")
	refused("the new icm did not start, so the old one serves on", "out of yarn")
	s.install([]byte("#!/bin/sh\n"))
	refused("is not a weft binary")
	s.install([]byte("\x7fELF, cut short"))
	refused(s.installed+" does not run", "exec format error")
	check(t, os.Remove(s.installed))
	contains(t, s.Refused("reload"), "not reloaded", "no such file")
	s.Run("restart", "icm") // nothing of all that has been kept for the next ICM
	s.AwaitRunning()
	equal(t, systemtest.Get(s.URL+"/_weft/ready").Status, http.StatusOK)
}

func settingsAreAppliedOrNamed(t *testing.T, s site) {
	icm := s.Running("icm")
	s.configure("http.liveness_path = '/alive'", "http.loops = 2", "app.workers = 3", "telemetry.stages = false")
	contains(t, s.Run("reload", "--check"), "would apply http.liveness_path", "not applied: app.workers is not the ICM's", "telemetry.stages needs a restart")
	equal(t, s.Running("icm"), icm)

	s.installRelease(`s/^{"version":"[^"]*"/{"version":"v9.9.9"/`, ":")
	done := decode[server.Reloaded](t, s.Run("reload", "--json"))
	equal(t, fmt.Sprint(done.Version, done.Applied, len(done.Unapplied)), "v9.9.9[http.liveness_path http.loops] 2")
	for range 2 { // once on each loop
		check(t, posting(t, s.URL)())
	}
	equal(t, systemtest.Get(s.URL+"/alive").Text(), "live\n")
	contains(t, s.Run("ps"), "v9.9.9")
	for _, row := range s.Processes() {
		if row.Version == "" && row.Role != "task" || (row.Version == "v9.9.9") != (row.PID == done.PID) {
			t.Errorf("%s has the version %q", row.Name, row.Version)
		}
	}

	// A stored setting is applied on top of the reload, by the reloaded binary.
	s.Run("config", "set", "http.readiness_path", "/stored")
	equal(t, systemtest.Get(s.URL+"/alive").Text(), "live\n")
	s.Await("icm", "to keep its version", func(row server.ProcessStatus) bool { return row.PID != done.PID && row.Version == "v9.9.9" })
	s.configure("http.readiness_path = '/filed'")
	contains(t, s.Run("reload"), "applied http.liveness_path", "http.readiness_path is overridden by a stored setting")
	s.Run("config", "unset", "http.readiness_path")
}

func listenersComeAndGo(t *testing.T, s site) {
	socket, added := filepath.Join(s.Home, "http.sock"), systemtest.FreeAddress(t)
	listenAlso := func(tables ...string) {
		with := s
		for _, table := range tables {
			with.config += "\n[[http.listeners]]\n" + table
		}
		with.configure()
	}
	expectOnlyTheFirst := func() {
		t.Helper()
		contains(t, systemtest.Get("http://"+added).Text(), "connection refused")
		if _, err := os.Stat(socket); err == nil {
			t.Error("the socket's file is left")
		}
		check(t, posting(t, s.URL)())
		check(t, calling(t, s.connector())())
	}
	tcp, unix := "address = '"+added+"'", "address = 'unix:http.sock'"
	listenAlso(tcp, unix, "address = '"+s.Calls+"'")
	contains(t, s.Refused("reload"), s.Calls+" is already in use")
	expectOnlyTheFirst()

	listenAlso(tcp, unix)
	contains(t, s.Run("reload"), "serving at "+s.URL+" http://"+added)
	check(t, posting(t, "http://"+added)())
	listenAlso(unix+"\nmode = '600'", tcp+"\nproxy_from = ['127.0.0.1']")
	s.mustReload()
	equal(t, testenv.Must(os.Stat(socket)).Mode().Perm(), 0o600)
	equal(t, systemtest.Get("http://"+added).Status, http.StatusBadRequest)

	listenAlso()
	s.mustReload()
	expectOnlyTheFirst()
}

func oldICMsAreBounded(t *testing.T, s site) {
	const limit = 8
	s.Run("restart", "icm") // ends those that earlier steps have left
	s.AwaitRunning()
	oldest, stream := s.Running("icm"), s.stream("bounded")
	second := s.mustReload()
	idle := s.idleConnection()
	for range limit - 1 {
		s.mustReload()
		s.stream("bounded")
	}
	s.mustReload() // the one that is only idle makes room
	s.awaitExit(second)
	if _, err := idle(); err == nil {
		t.Error("the idle connection is still open")
	}
	equal(t, s.icms()[0].PID, oldest)
	_, err := s.reload()
	contains(t, fmt.Sprint(err), "8 earlier ICMs still carry requests or streams")
	equal(t, len(s.icms()), limit+1)
	s.Run("restart", "icm")
	expectCut(t, stream)
	s.AwaitRunning()

	stream = s.stream("bounded")
	s.configure("http.reload_grace = '1ms'")
	s.mustReload()
	expectCut(t, stream)
	s.AwaitRunning()
	held := 0
	for _, entry := range testenv.Must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.PID()))) {
		if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", s.PID(), entry.Name())); strings.HasPrefix(target, s.installed) {
			held++
		}
	}
	equal(t, held, 1)
}

func aCrashedProcessComesBackAsItWas(t *testing.T, s site) {
	started, reloaded := testenv.Must(os.Stat(fmt.Sprintf("/proc/%d/exe", s.PID()))), s.install(realWeft(t))
	s.mustReload()
	s.install([]byte("half unpacked"))
	for role, binary := range map[string]os.FileInfo{"icm": reloaded, "central": started} {
		pid := s.Running(role)
		check(t, syscall.Kill(pid, syscall.SIGKILL))
		s.expectBinary(s.Running(role, pid), binary)
	}
}

// aNewWorkerLeavesNoICMWithout has the worker attach to several old ICMs before it gets to the one that serves.
func aNewWorkerLeavesNoICMWithout(t *testing.T, s site) {
	s.installRelease("", ":")
	s.configure("http.loops = 8")
	for range 3 {
		s.idleConnection()
		s.mustReload()
	}
	checks := startLoad(t, func() error {
		if reply := systemtest.Get(s.URL + "/_weft/ready"); reply.Status != http.StatusOK {
			return fmt.Errorf("the readiness check got %v", reply)
		}
		return nil
	})
	for range 3 {
		checks.advance()
		s.Run("restart", "subject")
	}
	checks.stop()
}
