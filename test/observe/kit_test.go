// Package observe tests metrics, traces, logs and profiles with real processes.
package observe

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

const subject = "test/observe/subject"

func TestMain(m *testing.M) { systemtest.Main(m) }

// The parts share a system, in this order.
func TestOneHost(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Flags: []string{"--workers", "2", "--instance", "one"},
		Config: "[app]\nhang_timeout = \"10m\"\n[deploy]\nprobation = \"0s\"\n"})
	for _, part := range []struct {
		name string
		test func(*testing.T, *systemtest.System)
	}{
		{"traces reach every handler", tracesReachEveryHandler},
		{"metrics cover every part", metricsCoverEveryPart},
		{"a broken worker fails no scrape", brokenWorkerFailsNoScrape},
		{"logs stay text", logsStayText},
		{"a stalled follower delays nobody", stalledFollowerDelaysNobody},
		{"the level changes and outlasts restarts", levelChanges},
		{"every process has profiles", everyProcessHasProfiles},
		{"a paused worker gives its stacks by ending", pausedWorkerGivesStacks},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(t, s) })
	}
}

func request(t *testing.T, url string, header http.Header) (status int, body string) {
	t.Helper()
	r := testenv.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	r.Header, r.Close = header.Clone(), true
	reply, err := (&http.Client{Timeout: testenv.Patience}).Do(r)
	testenv.Check(t, err)
	defer reply.Body.Close()
	return reply.StatusCode, string(testenv.Must(io.ReadAll(reply.Body)))
}

func get(t *testing.T, url string, header http.Header) string {
	t.Helper()
	status, body := request(t, url, header)
	if status != http.StatusOK {
		t.Fatalf("%s: %d %s", url, status, body)
	}
	return body
}

func bearer(token string) http.Header {
	return http.Header{"Authorization": {"Bearer " + strings.TrimSpace(token)}}
}

// stdout runs a weft command that must succeed.
func stdout(t *testing.T, s *systemtest.System, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := s.Command(args...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("weft %v: %v: %s", args, err, complaints.String())
	}
	return string(output)
}

func refused(t *testing.T, s *systemtest.System, command, reason string) {
	t.Helper()
	if output, err := s.Command(strings.Fields(command)...).CombinedOutput(); err == nil || !strings.Contains(string(output), reason) {
		t.Errorf("weft %s: %v: %s", command, err, output)
	}
}
