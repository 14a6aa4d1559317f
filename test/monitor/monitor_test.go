package monitor_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

// TestMonitor shares one system. Until the last two parts it gets fewer requests than are kept of a minute.
func TestMonitor(t *testing.T) {
	s := system{systemtest.Up(t, systemtest.Options{
		App: subject, Plain: true, Config: "[instance]\nname = \"one\"\n[app]\nhang_timeout = \"10m\"\n[http]\nloops = 1\nqueue_timeout = \"10m\"\n",
	}), t}
	s.run("a slow handler", slowHandler)
	s.run("a slow function", slowFunction)
	s.run("a full queue", fullQueue)
	s.run("a lock wait", lockWait)
	s.run("a slow reader", slowReader)
	s.run("a slow upload", slowUpload)
	s.run("everything hangs", everythingHangs)
	s.run("a spike outlasts its ICM and fast traffic", spikeIsKept)
	s.run("another instance", anotherInstance)
}

func slowHandler(s system) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	r := s.send(http.MethodGet, "/wait/handler?password=secret", "X-Request-Id: order\u009b2J\r\nCookie: a=secret\r\ntraceparent: 00-"+trace+"-00f067aa0ba902b7-01\r\n")
	s.AwaitOutput("waiting at handler")
	var running []server.RequestStatus
	testenv.Eventually(s.t, "weft requests to list it", func() bool { // an ICM that stalls misses a listing
		output, err := s.Command("requests", "--json").Output()
		return err == nil && json.Unmarshal(output, &running) == nil && len(running) == 1
	})
	_, held := s.top()
	s.get("/open/handler").finish()
	r.finish()
	got := s.wantIn(server.StageHandler, "/wait/handler", held)
	if got.ID != running[0].ID || got.RequestID != "order\u009b2J" || got.TraceID != trace || got.Status != http.StatusOK || got.LockWait != 0 ||
		got.Worker != running[0].Worker || got.Client != r.LocalAddr().String() || got.App != "subject" || got.Instance != "one" {
		s.t.Errorf("%+v was listed as %+v", got, running)
	}
	shown := s.Run("slow") + s.Run("slow", "--json")
	systemtest.Contains(s.t, shown, "GET shop.example/wait/handler\n", `order\u009b2J`)
	if strings.Contains(shown, "secret") || strings.Contains(shown, "\u009b") {
		s.t.Errorf("weft slow shows a secret or a control: %q", shown)
	}
}

func slowFunction(s system) {
	pool := testenv.Must(client.NewPool([]string{s.Calls}, client.PoolOptions{Token: s.Token("client")}))
	defer pool.Close()
	done := make(chan error)
	go func() {
		_, err := pool.Call(s.t.Context(), "wait", []byte("function"))
		done <- err
	}()
	s.AwaitOutput("waiting at function")
	_, held := s.top()
	s.get("/open/function").finish()
	testenv.Check(s.t, <-done)
	if got := s.wantIn(server.StageHandler, "wait", held); got.Method != "call" || got.Outcome != "call_ok" || got.Client != "client" {
		s.t.Errorf("got %+v", got)
	}
}

func fullQueue(s system) {
	first := s.get("/narrow/wait/queue")
	s.AwaitOutput("waiting at queue")
	second := s.get("/narrow/second")
	waits := func(q server.QueueStatus) bool { return q.Name == "narrow" && q.Running == 1 && q.Waiting == 1 }
	s.await("a request to wait", func(now *server.Snapshot) bool { return slices.ContainsFunc(now.Queues, waits) })
	top, held := s.top()
	s.get("/open/queue").finish()
	first.finish()
	second.finish()
	if got := s.wantIn(server.StageQueue, "/narrow/second", held); got.Queue != "narrow" || !slices.ContainsFunc(top.Queues, waits) {
		s.t.Errorf("got %+v, and the queues %+v", got, top.Queues)
	}
}

func lockWait(s system) {
	c := testenv.Must(client.Dial(s.t.Context(), s.Central, client.WithToken(s.Token("client"))))
	defer c.Close()
	lock := testenv.Must(c.Lock(s.t.Context(), client.Exclusive("orders", "42")))
	r := s.get("/lock/42")
	testenv.Eventually(s.t, "weft top to show the waiter", func() bool {
		top, _ := s.top()
		return top.Locks != nil && len(top.Locks.Waiting) == 1 && top.Locks.Waiting[0].Name == "orders"
	})
	_, held := s.top()
	testenv.Check(s.t, lock.Unlock(s.t.Context()))
	r.finish()
	if got := s.wantIn(server.StageHandler, "/lock/42", held); got.LockWait < held || got.LockWait > got.Stages[server.StageHandler] {
		s.t.Errorf("a lock was held for %v, and the request has %+v", held, got)
	}
}

func slowReader(s system) {
	const path = "/download/33554432" // more than a socket's buffers
	r := s.get(path)
	testenv.Must(r.Read(make([]byte, 1)))
	s.awaitStall()
	_, held := s.top()
	r.finish()
	s.wantIn(server.StageWriteOut, path, held/2) // TCP may take more meanwhile, and the handler then runs
}

func slowUpload(s system) {
	r := s.send(http.MethodPost, "/upload", "Content-Length: 1\r\nExpect: 100-continue\r\n")
	testenv.Must(r.Read(make([]byte, 1)))
	s.awaitStall()
	_, held := s.top()
	testenv.Must(io.WriteString(r, "x"))
	r.finish()
	s.wantIn(server.StageNetwork, "/upload", held/2) // threads that were seen asleep one by one may not all have been
}

func everythingHangs(s system) {
	icm, central := s.Running("icm"), s.Running("central")
	resumeWorker := systemtest.Pause(s.t, s.Running("worker"))
	r := s.get("/paused")
	s.await("a request in the ring", func(now *server.Snapshot) bool { return now.Rings[0].Requests.Unread > 0 })
	resumeICM, resumeCentral := systemtest.Pause(s.t, icm), systemtest.Pause(s.t, central)

	text := systemtest.Start(s.t, s.Command("top", "--interval", "20ms"))
	top, held := s.top()
	paused := slices.DeleteFunc(top.Processes, func(p server.ProcessFigures) bool { return !p.Paused })
	if len(paused) != 3 || top.Rings[0].Requests.Unread == 0 || len(top.Queues) != 2 || top.Traffic.Stages[server.StageHandler].P99 == 0 || top.Locks != nil {
		s.t.Errorf("got %+v", top)
	}
	if text.Wait() != 0 || strings.Contains(text.Output(), "\x1b") {
		s.t.Errorf("weft top failed, or wrote a control to a pipe: %q", text.Output())
	}
	systemtest.Contains(s.t, text.Output(), "no answer from central services", "paused", "kernel wait", "lock wait", "write-out", "narrow", "Rings")
	s.awaitSlow("/wait/handler")

	resumeCentral()
	resumeICM()
	resumeWorker()
	r.finish()
	s.wantIn(server.StageRing, "/paused", held)
}

func spikeIsKept(s system) {
	const fast = 200
	spike, ended, old := s.slow()[0], s.snapshot().Applications[0].Ended(), s.Running("icm")
	testenv.Check(s.t, syscall.Kill(old, syscall.SIGKILL))
	s.Running("icm", old)
	for range fast {
		systemtest.Get(s.URL)
	}
	s.await("the counts to go on", func(now *server.Snapshot) bool { return now.Applications[0].Ended() == ended+fast })
	all := s.slow()
	if len(all) >= fast || !slices.ContainsFunc(all, func(r server.SlowRequest) bool { return r.ID == spike.ID && r.Total == spike.Total }) {
		s.t.Errorf("%+v is not among, or too many are in %+v", spike, all)
	}
	if before := s.slow("--until", "24h"); len(before) > 0 {
		s.t.Errorf("yesterday has %+v", before)
	}
	systemtest.Contains(s.t, s.Refused("slow", "--app", "subjetc"), "did you mean")
}

func anotherInstance(s system) {
	other := system{systemtest.Up(s.t, systemtest.Options{App: subject, Plain: true, Join: s.Central, Token: s.Token("admin"), Config: "[instance]\nname = \"two\"\n"}), s.t}
	other.get("/elsewhere").finish()
	if got := s.awaitSlow("/elsewhere"); got.Instance != "two" {
		s.t.Errorf("got %+v", got)
	}
	testenv.Eventually(s.t, "weft top to show both", func() bool {
		top, _ := s.top()
		return len(top.Instances) == 2
	})

	remotely := func(args ...string) *systemtest.Process {
		cmd := s.Command(append(args, "--central", s.Central)...)
		cmd.Env = append(cmd.Environ(), "WEFT_TOKEN="+s.Token("admin"))
		p := systemtest.Start(s.t, cmd)
		p.Wait()
		return p
	}
	testenv.Eventually(s.t, "weft top to show the other alone", func() bool {
		top := decode[report](s.t, remotely("top", "--json", "--interval", "20ms", "--instance", "two").Output())
		return len(top.Instances) == 1 && top.Traffic.Ended == 1
	})
	testenv.Eventually(s.t, "weft slow to list both", func() bool {
		listed := remotely("slow", "--limit", "1000").Output()
		return strings.Contains(listed, "two/subject/1") && strings.Contains(listed, "one/subject/1")
	})
}
