package systemtest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
)

// Contains fails the test for each part that is missing from text.
func Contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%q is missing from:\n%.3000s", part, text)
		}
	}
}

// Exits waits for the process, and returns its output, which must have the parts. Another exit code ends the test.
func (p *Process) Exits(code int, parts ...string) string {
	p.tb.Helper()
	if got := p.Wait(); got != code {
		p.tb.Fatalf("%q exited with %d, not %d, after:\n%.3000s", p.cmd.Args[1:], got, code, p.Output())
	}
	Contains(p.tb, p.Output(), parts...)
	return p.Output()
}

// Begin starts a weft command.
func (s *System) Begin(args ...string) *Process {
	s.tb.Helper()
	return Start(s.tb, s.Command(args...))
}

// Refused runs a weft command, which must exit with 1, and returns its output.
func (s *System) Refused(args ...string) string {
	s.tb.Helper()
	return s.Begin(args...).Exits(1)
}

// RefusedAsLate runs a "weft deploy" that must run out of time, and whose output must then have the parts.
// It tries again with more time while they are missing, since a busy machine may not have come that far.
func (s *System) RefusedAsLate(args []string, parts ...string) (output string) {
	s.tb.Helper()
	for timeout := time.Second; timeout < testenv.Patience; timeout *= 2 {
		if output = s.Refused(slices.Concat([]string{"deploy", "--timeout", timeout.String()}, args)...); hasAll(output, parts) {
			break
		}
	}
	Contains(s.tb, output, parts...)
	return output
}

// AwaitListing repeats a weft command, whose words have no spaces, until its output has all the parts.
// An entry of the audit log may be stored after its action's answer, and a process that stalls misses a listing.
func (s *System) AwaitListing(command string, parts ...string) {
	s.tb.Helper()
	testenv.Eventually(s.tb, fmt.Sprintf("weft %s to list %q", command, parts), func() bool {
		output, err := s.Command(strings.Fields(command)...).Output()
		return err == nil && hasAll(string(output), parts)
	})
}

func hasAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// List returns the rows of a weft command, to which it adds --json.
func List[Row any](s *System, args ...string) (rows []Row) {
	s.tb.Helper()
	testenv.Check(s.tb, json.Unmarshal([]byte(s.Run(slices.Concat(args, []string{"--json"})...)), &rows))
	return rows
}

// Pause returns once every thread of a process has stopped. It stays so until resume is called or the test ends.
func Pause(tb testing.TB, pid int) (resume func()) {
	tb.Helper()
	if pid <= 0 {
		tb.Fatal("no process to pause")
	}
	testenv.Check(tb, syscall.Kill(pid, syscall.SIGSTOP))
	resume = sync.OnceFunc(func() { _ = syscall.Kill(pid, syscall.SIGCONT) }) // it may have been killed
	tb.Cleanup(resume)
	testenv.Eventually(tb, "the process to stop", func() bool { return EveryThread(pid, "T") })
	return resume
}

// InBackground returns where the result of some work will be.
func InBackground[T any](work func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- work() }()
	return result
}
