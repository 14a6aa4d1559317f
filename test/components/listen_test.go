package components

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

const listening = `msg=listening app=subject listener=grpc at=(\S+)\n`

func connect(address string) *grpc.ClientConn {
	return testenv.Must(grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
}

// call returns the label of the release that answered, or the error. It has gRPC's defaults: it fails fast, and has no retry policy.
func call(conn *grpc.ClientConn) string {
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	var header metadata.MD
	if _, err := health.NewHealthClient(conn).Check(ctx, new(health.HealthCheckRequest), grpc.Header(&header)); err != nil {
		return err.Error()
	}
	return strings.Join(header["label"], "")
}

func callOnce(address string) string {
	conn := connect(address)
	defer conn.Close()
	return call(conn)
}

func TestGRPCThroughDeploys(t *testing.T) {
	t.Parallel()
	const anywhere, releases = "-grpc=127.0.0.1:0", 4
	s := systemtest.Up(t, systemtest.Options{App: subject, PlainWeft: true, Args: []string{anywhere, "-label=1"}, Config: quickDeploys + "[app]\nworkers = 2\n"})
	address := s.AwaitOutput(listening)[1]
	lasting := connect(address)
	defer lasting.Close()

	load, stopLoad := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	var calls atomic.Int64
	defer calling.Wait()
	defer stopLoad()
	for i := range 8 {
		calling.Go(func() {
			for pace := time.Tick(20 * time.Millisecond); load.Err() == nil; calls.Add(1) {
				<-pace
				var label string
				if i < 6 {
					label = call(lasting)
				} else {
					label = callOnce(address)
				}
				if len(label) != 1 {
					t.Errorf("a call failed: %s", label)
					return
				}
			}
		})
	}
	serves := func(label string) {
		t.Helper()
		testenv.Eventually(t, "the connection to move to release "+label, func() bool { return call(lasting) == label })
	}
	binary := systemtest.Build(t, subject)
	for release := 2; release <= releases; release++ {
		s.Run("deploy", binary, anywhere, fmt.Sprint("-label=", release))
		serves(fmt.Sprint(release))
	}
	s.Run("rollback", "subject")
	serves(fmt.Sprint(releases - 1))
	s.Run("restart", "subject")

	remove := plant(t, s.Home, "unready", "never")
	s.RefusedAsLate([]string{binary, anywhere, "-label=unready"}, "not ready: the cache")
	remove()
	stopLoad()
	calling.Wait()
	t.Logf("%d calls", calls.Load())
	expect(t, "sockets opened", strings.Count(s.Output(), "msg=listening "), 1)

	s.Run("deploy", binary, "-label=none")
	testenv.Eventually(t, "the port to close with the last release that used it", func() bool { return !accepts(address) })
}

func TestListenerOutlastsItsWorkerButNotItsApplication(t *testing.T) {
	t.Parallel()
	address := systemtest.FreeAddress(t)
	s := systemtest.Up(t, systemtest.Options{
		App: subject, Args: []string{"-grpc=127.0.0.1:0", "-label=1"}, Config: quickDeploys + "[[http.listeners]]\naddress = \"127.0.0.1:0\"\n[app.listeners]\ngrpc = \"" + address + "\"\n",
	})
	expect(t, "at the configured address", callOnce(address), "1")

	remove := plant(t, s.Home, "unready", "not yet")
	must(t, syscall.Kill(s.Running("worker"), syscall.SIGKILL))
	s.AwaitOutput("not ready: the cache: not yet")
	early, err := net.Dial("tcp", address)
	must(t, err)
	queued := testenv.Must(grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return early, nil })))
	defer queued.Close()
	remove()
	expect(t, "a connection made while no worker served", call(queued), "1")

	s.Run("stop", "subject")
	testenv.Eventually(t, "the port to close", func() bool { return !accepts(address) })
	s.Run("start", "subject")
	expect(t, "after a start", callOnce(address), "1")
	s.Run("stop")
	expect(t, "the port is open after the end", accepts(address), false)
}

func TestListenerThatCannotOpenFailsTheDeploy(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Args: []string{withHandler}, Config: quickDeploys})
	binary := systemtest.BuildPlain(t, subject)
	contains(t, s.Refused("deploy", binary, "-grpc="+s.Addr), "the listener grpc: "+s.Addr+" is already in use", "app.listeners.grpc")
	contains(t, s.Refused("deploy", binary, "-grpc=9000"), `"9000" is not an address`)
	address := systemtest.FreeAddress(t)
	s.Run("deploy", binary, withHandler, "-grpc="+address)
	contains(t, s.Refused("deploy", "--create", "--name=second", binary, "-grpc="+address), "in use by the application subject")
	contains(t, s.Refused("deploy", binary, "-grpc="+strings.Replace(address, "127.0.0.1", "localhost", 1)), "run weft stop subject first")
	expect(t, "the old release", get(s.URL), "ok")
}

func TestGRPCAlone(t *testing.T) {
	t.Parallel()
	address := systemtest.FreeAddress(t)
	p := alone(t, t.TempDir(), nil, "-grpc", address, "-label=alone")
	testenv.Eventually(t, "the port", func() bool { return accepts(address) })
	expect(t, "a call", callOnce(address), "alone")
	p.Signal(syscall.SIGINT)
	expect(t, "exit status", p.Wait(), 0)
	contains(t, events(p), "draining, stop pages, stop search, stop core, main returns")
}
