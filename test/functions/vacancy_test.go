package functions_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

func TestACallThatExpiresInTheQueueDidNotRun(t *testing.T) {
	s := upPlain(t, "app.slots = 1")
	p := s.connect().start(1, "hold", "slot")
	s.AwaitOutput("holding slot")
	p.write(emptyFrame(protocol.TypeCallExpired, 1)) // a worker has it, so this does nothing
	p.start(2, "say", "late").write(emptyFrame(protocol.TypeCallExpired, 2)).answer().fails(protocol.CallTimedOut, didNotRun, "waited for a slot")

	pool, err := client.NewPool([]string{s.Calls}, client.PoolOptions{Token: s.Token("client")})
	check(t, err)
	defer pool.Close()
	// A busy machine may miss the 50 ms that a caller waits for the answer. The ICM's tick alone meets one in five.
	const calls = 20
	testenv.Eventually(t, "most calls in a row to be known not to have run", func() bool {
		certain := 0
		for range calls {
			ctx, cancel := context.WithTimeout(t.Context(), 37*time.Millisecond)
			if _, err := pool.Call(ctx, "say", nil); errors.Is(err, client.ErrDidNotRun) && errors.Is(err, context.DeadlineExceeded) {
				certain++
			}
			cancel()
		}
		return certain >= calls*3/4
	})
	p.write(emptyFrame(protocol.TypeCallCancel, 1)).answer().fails(protocol.CallCancelled, mayHaveRun, "gave up")
}

func TestCallsWaitForARestartButNotForAnInstanceWithoutWorkers(t *testing.T) {
	t.Parallel()
	broken := filepath.Join(t.TempDir(), "broken")
	s := system{systemtest.Up(t, systemtest.Options{App: "test/functions/subject", Plain: true, Prefix: "export EXIT_IF_THERE=" + broken}), t}
	p := s.connect()
	queueAndKill := func() {
		worker := s.Running("worker")
		systemtest.Pause(t, worker)
		p.start(1, "echo", "waited")
		s.awaitCounter("active", 1)
		check(t, syscall.Kill(worker, syscall.SIGKILL))
	}
	queueAndKill()
	p.answer().is("waited")

	check(t, os.WriteFile(broken, nil, 0o600))
	queueAndKill()
	p.expectState(protocol.CallsVacant)
	p.answer().fails(protocol.CallUnavailable, didNotRun, "no running worker")
	p.call("echo", "").fails(protocol.CallUnavailable, didNotRun, "no running worker")

	check(t, os.WriteFile(filepath.Join(s.Home, "sapnwrfc.ini"), []byte("DEST=D\nASHOST="+s.Calls), 0o600))
	s.Begin("ping", "--timeout", "4s", "D").Exits(1, "has no running worker")

	check(t, os.Remove(broken))
	s.Run("restart", "subject")
	p.expectState(protocol.CallsOpen)
	p.call("echo", "back").is("back")
}
