// Package conns tests "weft conns", and the stages that the kernel measures, between two network namespaces.
package conns

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestMain(m *testing.M) { systemtest.Main(m) }

// namespace is a thread in a network namespace of its own. Both end with the test.
type namespace struct {
	thread int
	tasks  chan func()
}

func newNamespace(t *testing.T) namespace {
	t.Helper()
	n, entered := namespace{tasks: make(chan func())}, make(chan error)
	go func() {
		runtime.LockOSThread()
		n.thread = unix.Gettid()
		entered <- unix.Unshare(unix.CLONE_NEWNET)
		for task := range n.tasks {
			task()
		}
	}()
	if err := <-entered; err != nil {
		testenv.Skip(t, "needs the right to make network namespaces: "+err.Error())
	}
	t.Cleanup(func() { close(n.tasks) })
	return n
}

func (n namespace) enter() string { return fmt.Sprintf("nsenter --net=/proc/%d/ns/net", n.thread) }

func (n namespace) run(t *testing.T, script string) string {
	t.Helper()
	output, err := exec.Command("sh", "-c", n.enter()+` sh -ec "$0"`, script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
	return string(output)
}

// drop discards the packets that match on their way into the namespace, until mend.
func (n namespace) drop(t *testing.T, match string) (mend func()) {
	n.run(t, "nft 'add table ip loss; add chain ip loss in { type filter hook input priority 0; }; add rule ip loss in "+match+" counter drop'")
	return func() { n.run(t, "nft delete table ip loss") }
}

// visitor is an HTTP client on one connection.
type visitor struct {
	net.Conn
	t       *testing.T
	replies *bufio.Reader
}

func (n namespace) dial(t *testing.T, address string) visitor {
	t.Helper()
	var conn net.Conn
	testenv.Eventually(t, address+" to take a connection", func() bool {
		dialled := make(chan error)
		n.tasks <- func() {
			var err error
			conn, err = net.Dial("tcp", address)
			dialled <- err
		}
		return <-dialled == nil
	})
	t.Cleanup(func() { conn.Close() })
	testenv.Check(t, conn.SetDeadline(time.Now().Add(2*testenv.Patience)))
	return visitor{conn, t, bufio.NewReader(conn)}
}

func (v visitor) write(text string) { testenv.Must(io.WriteString(v, text)) }

func (v visitor) ask(path string) { v.write("GET " + path + " HTTP/1.1\r\nHost: shop\r\n\r\n") }

func (v visitor) receive() {
	v.t.Helper()
	reply, err := http.ReadResponse(v.replies, nil)
	testenv.Check(v.t, err)
	defer reply.Body.Close()
	testenv.Must(io.Copy(io.Discard, reply.Body))
}

func (v visitor) get(path string) visitor {
	v.t.Helper()
	v.ask(path)
	v.receive()
	return v
}

// row is what "weft conns --json" promises.
type row struct {
	Instance    string `json:"instance"`
	Port        string `json:"port"`
	Remote      string `json:"remote"`
	Proxy       string `json:"proxy"`
	State       string `json:"state"`
	Source      string `json:"source"`
	RTT         int64  `json:"rtt_us"`
	Retransmits int64  `json:"retransmits"`
	Network     *int64 `json:"network_us"`
	KernelWait  *int64 `json:"kernel_wait_us"`
	AcceptWait  *int64 `json:"accept_wait_us"`
	Unread      int64  `json:"unread_bytes"`
}

// printed repeats a command until its rows have one that is wanted: a process that stalls misses a listing.
func printed[Row any](t *testing.T, s *systemtest.System, wanted func(Row) bool, command ...string) (found Row, rows []Row) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("a row of weft ", command), func() bool {
		output, err := s.Command(append(command, "--json")...).Output()
		if rows = nil; err != nil {
			return false
		}
		testenv.Check(t, json.Unmarshal(output, &rows))
		return slices.ContainsFunc(rows, func(r Row) bool {
			found = r
			return wanted(r)
		})
	})
	return found, rows
}

func anyRow(row) bool { return true }

// printedRow returns the visitor's row, as the command prints it.
func (v visitor) printedRow(s *systemtest.System) row {
	v.t.Helper()
	found, _ := printed(v.t, s, func(r row) bool { return r.Remote == v.LocalAddr().String() }, "conns")
	return found
}

// awaitText repeats a command until its output has a text, and returns that output.
func awaitText(t *testing.T, s *systemtest.System, text string, command ...string) string {
	t.Helper()
	var output []byte
	testenv.Eventually(t, fmt.Sprint("weft ", command, " to say ", text), func() bool {
		output, _ = s.Command(command...).CombinedOutput() // the text says enough
		return strings.Contains(string(output), text)
	})
	return string(output)
}

func listing(t *testing.T, s *systemtest.System) server.ConnectionListing {
	t.Helper()
	all, err := server.Instance{Dir: s.Dir}.Connections(t.Context(), server.ConnectionQuery{})
	testenv.Check(t, err)
	return all
}

// await waits for the visitor's row to meet a condition, without starting a command each time.
func (v visitor) await(s *systemtest.System, what string, condition func(server.Connection) bool) {
	v.t.Helper()
	testenv.Eventually(v.t, what, func() bool {
		return slices.ContainsFunc(listing(v.t, s).Connections, func(c server.Connection) bool {
			return c.Remote == v.LocalAddr().String() && condition(c)
		})
	})
}

// reaches reports whether a figure has been measured, and is no shorter than least.
func reaches(microseconds *int64, least time.Duration) bool {
	return microseconds != nil && *microseconds >= least.Microseconds()
}

// stagesOf returns the stages that "weft slow" shows for a path.
func stagesOf(t *testing.T, s *systemtest.System, path string) map[string]time.Duration {
	t.Helper()
	type slow struct {
		Path   string                   `json:"path"`
		Stages map[string]time.Duration `json:"stages_ns"`
	}
	found, _ := printed(t, s, func(r slow) bool { return r.Path == path }, "slow", "--limit", "100")
	return found.Stages
}

// confined is a systemtest prefix under which root has only the capabilities named, as a service's user would.
func confined(n namespace, capabilities ...string) string {
	grant := strings.Join(append([]string{"-all"}, capabilities...), ",+")
	return fmt.Sprintf(`set -- %s setpriv --securebits +noroot --inh-caps=%s --ambient-caps=%[2]s "$@"`, n.enter(), grant)
}
