package conns

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

const (
	front = "10.78.0.1:8000"
	// delay is what each test causes at least. TCP's first timeout is twice as long.
	delay = 100 * time.Millisecond

	settings = `
[instance]
name = "site"
[app]
hang_timeout = "10m"
[[http.listeners]]
address = "` + front + `"
`
)

// site is a system with just the capabilities for eBPF, and a client's host that a cable joins to it.
type site struct {
	*systemtest.System
	near, far namespace
}

func TestConnections(t *testing.T) {
	testenv.Root(t, "to make network namespaces and load eBPF")
	for _, program := range []string{"ip", "ss", "nft", "nsenter", "setpriv", "haproxy"} {
		testenv.Program(t, program)
	}
	s := site{near: newNamespace(t), far: newNamespace(t)}
	s.near.run(t, fmt.Sprintf("ip link add eth0 type veth peer name eth0 netns %d", s.far.thread))
	for i, n := range []namespace{s.near, s.far} {
		n.run(t, fmt.Sprintf("ip address add 10.78.0.%d/24 dev eth0; ip link set eth0 up; ip link set lo up", 1+i))
	}
	s.System = systemtest.Up(t, systemtest.Options{App: "examples/hello", Plain: true, Config: settings, Prefix: confined(s.near, "bpf", "perfmon")})
	if _, reason, missing := strings.Cut(s.Output(), "eBPF is not available"); missing {
		testenv.Skip(t, "needs eBPF: "+reason)
	}
	t.Run("only the controller is privileged", s.onlyControllerIsPrivileged)
	t.Run("round trip", s.roundTrip)
	t.Run("paused ICM", s.pausedICM)
	t.Run("lost reply", s.lostReply)
	t.Run("lost part of a request", s.lostRequest)
	t.Run("paused central services", s.pausedCentral)
	t.Run("killed ICM", s.killedICM)
	t.Run("unprivileged instance behind HAProxy", s.unprivilegedBehindProxy)
	t.Run("drained", func(t *testing.T) {
		testenv.Eventually(t, "the slots of closed connections to be free", func() bool {
			all := listing(t, s.System)
			return all.Parts[0].Total == 0 && all.Parts[0].SlotsUsed == all.Parts[1].Total
		})
	})
}

func (s site) onlyControllerIsPrivileged(t *testing.T) {
	for _, p := range s.Processes() {
		status := string(testenv.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))))
		if privileged := !strings.Contains(status, "CapPrm:\t0000000000000000"); privileged != (p.Role == "controller") {
			t.Errorf("the %s is privileged: %v", p.Role, privileged)
		}
	}
}

func (s site) roundTrip(t *testing.T) {
	v := s.far.dial(t, front).get("/").get("/")
	var got row
	testenv.Eventually(t, "the round trip to agree with that of ss", func() bool { // a late ACK can come between the two
		got = v.printedRow(s.System)
		shown := regexp.MustCompile(` rtt:([\d.]+)/`).FindStringSubmatch(s.near.run(t, "ss -ti dst "+got.Remote))
		return got.RTT > 0 && got.RTT == int64(math.Round(1000*testenv.Must(strconv.ParseFloat(shown[1], 64))))
	})
	if got.Source != "ebpf" || got.Port != "http" || !reaches(got.Network, time.Microsecond) || got.KernelWait == nil || got.AcceptWait == nil {
		t.Errorf("%+v", got)
	}
}

func waited(c server.Connection) bool { return reaches(c.KernelWait, delay+time.Millisecond) }

func (s site) pausedICM(t *testing.T) {
	old := s.far.dial(t, front).get("/")
	resume := systemtest.Pause(t, s.Running("icm"))
	old.ask("/paused/first")
	old.await(s.System, "the first request to wait", waited)
	sentSecond := time.Now()
	old.ask("/paused/second")
	fresh := s.far.dial(t, front)
	fresh.ask("/paused/fresh")
	fresh.await(s.System, "the new connection to wait", func(c server.Connection) bool { return c.State == "queued" && waited(c) })
	isOld := func(r row) bool { return r.Remote == old.LocalAddr().String() }
	if _, rows := printed(t, s.System, isOld, "conns", "--instance", "site", "--limit", "1"); len(rows) != 1 {
		t.Errorf("more than the slowest: %+v", rows)
	}
	resume()
	old.receive()
	old.receive()
	fresh.receive()
	tookSecond := time.Since(sentSecond)

	if got := fresh.printedRow(s.System); !reaches(got.AcceptWait, delay) || !reaches(got.KernelWait, delay) || got.State != "open" {
		t.Errorf("the new connection: %+v", got)
	}
	first, second := stagesOf(t, s.System, "/paused/first")["kernel_wait"], stagesOf(t, s.System, "/paused/second")["kernel_wait"]
	if first < second+delay || second < delay || second > tookSecond+time.Millisecond {
		t.Errorf("the pipelined requests waited %v and %v, and the second took %v", first, second, tookSecond)
	}
	began := time.Now()
	if got := old.get("/").printedRow(s.System); got.KernelWait == nil || reaches(got.KernelWait, time.Since(began)) {
		t.Errorf("the next request has inherited the wait: %+v", got)
	}
}

func (s site) lostReply(t *testing.T) {
	v := s.far.dial(t, front).get("/")
	mend := s.far.drop(t, "tcp sport 8000")
	v.ask("/")
	v.await(s.System, "retransmits", func(c server.Connection) bool { return c.Retransmits >= 2 })
	mend()
	v.receive()
	v.await(s.System, "the loss to be network time", func(c server.Connection) bool { return reaches(c.Network, delay) && reaches(c.Lost, delay) })
	if got := v.get("/after/loss").printedRow(s.System); got.Retransmits < 2 {
		t.Errorf("%+v", got)
	}
	if stages := stagesOf(t, s.System, "/after/loss"); stages["network"] < delay {
		t.Errorf("stages: %v", stages)
	}
}

// The end of the head has long been there, but could not be read, which is not the loop's fault.
func (s site) lostRequest(t *testing.T) {
	s.far.run(t, "ip link set eth0 gso_max_segs 1")
	v := s.far.dial(t, front).get("/")
	mend := s.near.drop(t, "tcp dport 8000 meta length gt 500")
	// One write makes a full packet and a short one. After a stall between two writes, TCP would hold the second back.
	v.write("GET /gap HTTP/1.1\r\nHost: shop\r\nPadding: " + strings.Repeat("x", 1500) + "\r\n\r\n")
	testenv.Eventually(t, "the end of the head to arrive", func() bool {
		return strings.Contains(s.near.run(t, "ss -ti dst "+v.LocalAddr().String()), "rcv_ooopack:")
	})
	arrived := time.Now()
	testenv.Eventually(t, "the gap to last", func() bool { return time.Since(arrived) > delay+time.Millisecond })
	mended := time.Now()
	mend()
	v.receive()
	if took, stages := time.Since(mended), stagesOf(t, s.System, "/gap"); stages["network"] < delay || stages["kernel_wait"] > took {
		t.Errorf("%v after the loss ended: %v", took, stages)
	}
}

func (s site) pausedCentral(t *testing.T) {
	resume := systemtest.Pause(t, s.Running("central"))
	locks, admin := s.near.dial(t, s.Central), s.near.dial(t, strings.TrimPrefix(s.AdminURL, "http://"))
	locks.write("\x01") // too little to be refused
	admin.ask("/v1/locks")
	for _, v := range []visitor{locks, admin} {
		v.await(s.System, "the bytes to wait", waited)
	}
	resume()
	for port, v := range map[string]visitor{"central": locks, "admin": admin} {
		v.await(s.System, "the wait to be noted", func(c server.Connection) bool {
			return c.Instance == "central" && c.Port == port && c.Unread == 0 && reaches(c.KernelWait, delay) && reaches(c.AcceptWait, delay)
		})
	}
}

// A connection in the accept queue outlives the ICM, and its successor knows how long it has waited.
func (s site) killedICM(t *testing.T) {
	s.far.dial(t, front).get("/")
	icm := s.Running("icm")
	systemtest.Pause(t, icm)
	v := s.far.dial(t, front)
	v.ask("/inherited")
	v.await(s.System, "the request to wait", waited)
	testenv.Check(t, unix.Kill(icm, unix.SIGKILL))
	v.receive()
	if got := v.printedRow(s.System); got.Source != "ebpf" || !reaches(got.AcceptWait, delay) || !reaches(got.KernelWait, delay) {
		t.Errorf("%+v", got)
	}
}

func (s site) unprivilegedBehindProxy(t *testing.T) {
	home := t.TempDir()
	socket := filepath.Join(testenv.Must(os.MkdirTemp("", "weft-")), "http.sock") // short enough for an address
	defer os.RemoveAll(filepath.Dir(socket))
	plain := systemtest.Up(t, systemtest.Options{
		App: "examples/hello", Plain: true, Home: home, Join: s.Central, Token: s.Token("admin"), Prefix: confined(s.near), Config: fmt.Sprintf(`
[instance]
name = "plain"
[[http.listeners]]
address = "127.0.0.1:8001"
proxy_from = ["127.0.0.1"]
[[http.listeners]]
address = "unix:%s"
proxy_from = ["unix"]
`, socket)})
	plain.AwaitOutput("eBPF is not available.*CAP_BPF and CAP_PERFMON")

	proxy := filepath.Join(home, "haproxy.cfg")
	testenv.Check(t, os.WriteFile(proxy, fmt.Appendf(nil, `global
  nbthread 1
  maxconn 20
listen tcp
  bind 10.78.0.1:9001
  server weft 127.0.0.1:8001 send-proxy-v2
listen unix
  bind 10.78.0.1:9002
  server weft unix@%s send-proxy
`, socket), 0o600))
	systemtest.Start(t, exec.Command("sh", "-c", "exec "+s.near.enter()+` haproxy -db -f "$0"`, proxy))
	overTCP, overUnix := s.far.dial(t, "10.78.0.1:9001").get("/unprivileged"), s.far.dial(t, "10.78.0.1:9002").get("/")

	for _, asked := range []*systemtest.System{s.System, plain} {
		got := overTCP.printedRow(asked)
		if got.Instance != "plain" || !strings.HasPrefix(got.Proxy, "127.0.0.1:") || got.Source != "tcp_info" || got.RTT <= 0 || got.KernelWait != nil {
			t.Errorf("over TCP: %+v", got)
		}
	}
	if got := overUnix.printedRow(plain); got.Source != "none" || got.Proxy != "@" {
		t.Errorf("over a Unix socket: %+v", got)
	}
	if _, rows := printed(t, plain, anyRow, "conns", "--instance", "central"); slices.ContainsFunc(rows, func(r row) bool { return r.Instance != "central" }) {
		t.Errorf("of central services: %+v", rows)
	}
	systemtest.Contains(t, awaitText(t, s.System, overTCP.LocalAddr().String()+" via 127.0.0.1:", "conns"), "(proxy)", "round trip and the other figures are the proxy's",
		"plain: Kernel wait", "the controller lacks CAP_BPF and CAP_PERFMON")
	stages := stagesOf(t, plain, "/unprivileged")
	if _, measured := stages["kernel_wait"]; measured || stages["network"] <= 0 {
		t.Errorf("stages: %v", stages)
	}
	awaitText(t, s.System, "plain", "conns", "--instance", "plian")
}
