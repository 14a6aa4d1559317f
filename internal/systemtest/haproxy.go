package systemtest

import (
	"encoding/csv"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/weft/weft/internal/testenv"
)

// HAProxy runs what "weft haproxy" has printed, unchanged.
type HAProxy struct {
	*Process
	Config string

	stats string
}

// StartHAProxy passes the flags to "weft haproxy", and waits until HAProxy has opened its ports.
func (s *System) StartHAProxy(flags ...string) *HAProxy {
	s.tb.Helper()
	program, dir := testenv.Program(s.tb, "haproxy"), s.tb.TempDir()
	printed, err := s.Command(append([]string{"haproxy"}, flags...)...).Output()
	if err != nil {
		s.tb.Fatalf("weft haproxy: %v: %s", err, err.(*exec.ExitError).Stderr) //nolint:errorlint // Output does not wrap it
	}
	h := &HAProxy{Config: string(printed), stats: FreeAddress(s.tb)}
	config, forTests := filepath.Join(dir, "haproxy.cfg"), filepath.Join(dir, "test.cfg")
	testenv.Check(s.tb, os.WriteFile(config, printed, 0o600))
	// HAProxy would size its tables by the limit of open files, which can be a billion.
	testenv.Check(s.tb, os.WriteFile(forTests, []byte("global\n maxconn 2500\n stats socket ipv4@"+h.stats+"\n"), 0o600))
	h.Process = Start(s.tb, exec.Command(program, "-db", "-dW", "-f", config, "-f", forTests))
	testenv.Eventually(s.tb, "HAProxy to start", func() bool {
		if h.Exited() {
			s.tb.Fatalf("HAProxy refuses this:\n%s", printed)
		}
		return h.Stat("weft", "BACKEND", "status") != ""
	})
	return h
}

// Stat returns a column of "show stat", or "" while HAProxy does not answer.
func (h *HAProxy) Stat(backend, server, column string) string {
	conn, err := net.Dial("tcp", h.stats)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "show stat\n") // there are then no rows
	rows, _ := csv.NewReader(conn).ReadAll()
	if i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == backend && row[1] == server }); i >= 0 {
		return rows[i][slices.Index(rows[0], column)]
	}
	return ""
}
