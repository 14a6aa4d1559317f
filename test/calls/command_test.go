package calls

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

const subject = "test/functions/subject"

func start(t *testing.T, s *systemtest.System, input string, args ...string) *systemtest.Process {
	cmd := s.Command(args...)
	cmd.Stdin, cmd.Env = strings.NewReader(input), append(cmd.Environ(), "WEFT_TOKEN="+s.Token("admin"))
	return systemtest.Start(t, cmd)
}

// expect runs a weft command, and checks its exit code and a part of its output.
func expect(t *testing.T, s *systemtest.System, input string, code int, text string, args ...string) (output string) {
	t.Helper()
	p := start(t, s, input, args...)
	if got := p.Wait(); got != code || !strings.Contains(p.Output(), text) {
		t.Errorf("weft %v exited with %d and %.300q; want %d and %q", args, got, p.Output(), code, text)
	}
	return p.Output()
}

func TestCallFromTheShell(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject})
	for _, c := range []struct {
		args, input string
		code        int
		text        string
	}{
		{"echo", "hello", 0, "hello"},
		{"--central " + s.Central + " --group PUBLIC echo", "hello", 0, "hello"},
		{"--address " + s.Calls + " --tenant acme --user ada --timeout 1h context", "", 0, "{admin acme ada} true"},
		{"--address " + s.Calls + " --dir " + s.Dir + " context", "", 0, "{client  } false"},
		{"fail", "out of \x1b[1mstock", 1, `weft: out of \x1b[1mstock`},
		{"double", "two", 1, "bad input"},
		{"ecko", "", 2, `"ecko" (did you mean echo?)`},
		{"echo", strings.Repeat("x", protocol.MaxCallPayload+1), 2, "exceeds the limit of 16777216 bytes"},
		{"", "", 2, "write weft call FUNCTION"},
		{"--timeout 5 echo", "", 2, "with its unit"},
		{"--group= echo", "", 2, "--group is empty"},
		{"--dest A --program b echo", "", 2, "--dest cannot go with --program"},
		{"--dest A echo", "", 2, "sapnwrfc.ini"},
		{"--timeout 4s --address " + s.Calls + " hold", "late", 3, "may have run"},
		{"fail", "exit", 3, "may have run"},
	} {
		expect(t, s, c.input, c.code, c.text, append([]string{"call"}, strings.Fields(c.args)...)...)
	}

	waiting := start(t, s, "interrupted", "call", "hold")
	s.AwaitOutput("holding interrupted")
	waiting.Signal(syscall.SIGINT)
	if code := waiting.Wait(); code != 3 {
		t.Errorf("an interrupted call exited with %d", code)
	}
	s.AwaitOutput("ended interrupted")

	input := make([]byte, protocol.MaxCallPayload)
	rand.Read(input)
	if output := expect(t, s, string(input), 0, "", "call", "echo"); output != string(input) {
		t.Errorf("%d bytes came back, and differ", len(output))
	}

	central := s.Running("central")
	systemtest.Pause(t, central)
	expect(t, s, "alone", 0, "alone", "call", "echo")
}

func TestRestartsAreInvisibleToCallers(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject})
	pool := openPool(t, client.PoolOptions{Token: s.Token("client"), MaxWait: testenv.Patience}, s.Calls)
	held, err := pool.Hold(t.Context())
	testenv.Check(t, err)
	calling, stop := context.WithCancel(t.Context())
	var (
		callers sync.WaitGroup
		calls   atomic.Int64
	)
	defer callers.Wait()
	defer stop()
	for i, to := range []client.Callable{pool, pool, pool, held} {
		callers.Go(func() {
			for pace := time.Tick(2 * time.Millisecond); calling.Err() == nil; <-pace {
				input := fmt.Appendf(nil, "%*d", i*i*10_000, calls.Add(1))
				if output, err := to.Call(t.Context(), "echo", input); err != nil || !bytes.Equal(output, input) {
					t.Errorf("got %d of %d bytes, %v", len(output), len(input), err)
					return
				}
			}
		})
	}
	for _, target := range [][]string{{"restart", "icm"}, {"restart", "subject"}, {"restart"}} {
		s.Run(target...)
		goal := calls.Load() + 20
		testenv.Eventually(t, "calls to go on", func() bool { return calls.Load() > goal || t.Failed() })
	}
}

// BenchmarkCall is for profiling the client. The figures to quote are those of weft-bench.
func BenchmarkCall(b *testing.B) {
	s := systemtest.Up(b, systemtest.Options{App: subject, Plain: true})
	for _, load := range []struct{ callers, size int }{{64, 64}, {64, 4 << 10}, {1, 64}, {1, protocol.MaxCallPayload}} {
		b.Run(fmt.Sprintf("%dx%d", load.callers, load.size), func(b *testing.B) {
			pool, input := openPool(b, client.PoolOptions{Token: s.Token("client")}, s.Calls), make([]byte, load.size)
			b.SetBytes(int64(load.size))
			b.ReportAllocs()
			var (
				callers sync.WaitGroup
				calls   atomic.Int64
			)
			for range load.callers {
				callers.Go(func() {
					for calls.Add(1) <= int64(b.N) {
						if _, err := pool.Call(context.Background(), "echo", input); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			callers.Wait()
		})
	}
}
