package http_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/test/http/pattern"
)

func TestDeadWorkersRequestsAreResentOnlyIfNotBegun(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	begun := s.send(get(doing("say begun", "gate never")))
	streaming := s.send(get(doing("text part", "flush", "gate never"))).head()
	s.AwaitOutput("begun")
	worker := s.Running("worker")
	systemtest.Pause(t, worker)
	body := pattern.String(100_000)
	small, large := s.send(post("/once?small", 2)+"hi"), s.send(post("/once?large", len(body))+body)
	s.awaitCounter("icm", "active", 4)

	equal(t, syscall.Kill(worker, syscall.SIGKILL), nil)
	begun.expectRefusal(http.StatusBadGateway, "the worker died")
	if _, err := io.ReadAll(streaming); err == nil {
		t.Error("a reply that was cut looked whole")
	}
	equal(t, small.expect(http.StatusOK).body, "hi")
	equal(t, large.expect(http.StatusOK).body, body)
	s.awaitCounter("icm", "resent", 2)
	s.Run("stop")
	s.Wait()
	equal(t, strings.Count(s.Output(), "] begun")+strings.Count(s.Output(), "] ran "), 3)
}

func TestPausedWorkerIsReplacedAndItsRequestRunsOnce(t *testing.T) {
	t.Parallel()
	s := upPlain(t, `app.hang_timeout = "3s"`)
	worker := s.Running("worker")
	systemtest.Pause(t, worker)
	// The controller resumes the worker to get its stacks, so it may yet take the request.
	r, err := s.send(post("/once?1", 2) + "hi").tryReply(http.MethodPost)
	equal(t, err, nil)
	equal(t, r.status == http.StatusOK || r.status == http.StatusBadGateway, true)
	replacement := s.Running("worker", worker)
	equal(t, systemtest.Alive(worker), false)
	equal(t, s.fetch("/pid"), fmt.Sprint(replacement))
	s.Run("stop")
	s.Wait()
	equal(t, strings.Count(s.Output(), "] ran 1") <= 1, true)
	contains(t, s.Output(), "hung for 3s")
}

func TestHandlerThatOutlivesItsClientGetsItsWorkerReplaced(t *testing.T) {
	t.Parallel()
	s := up(t, "http.reply_timeout = \"1s\"\napp.shutdown_timeout = \"1s\"")
	worker := s.Running("worker")
	s.send(get(doing("gate never"))).expectRefusal(http.StatusGatewayTimeout, "did not reply")
	s.Running("worker", worker)
	s.AwaitOutput("a handler still ran 1s after its client had gone")
}

func mappings(pid int) int {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)) // none once it has ended
	return strings.Count(string(maps), "memfd:")
}

func TestHundredKillsUnderLoadLeakAndMixUpNothing(t *testing.T) {
	t.Parallel()
	s := upWith(t, systemtest.Options{Config: "app.workers = 2\nhttp.loops = 2", Plain: true})
	icm := s.Running("icm")
	held := func() [4]int {
		return [4]int{systemtest.Descriptors(icm), mappings(icm), systemtest.Descriptors(s.PID()), mappings(s.PID())}
	}
	before, memoryBefore := held(), systemtest.Memory(icm, "RssAnon")
	load := s.startLoad(16)
	var killed []int
	for range 100 {
		load.awaitProgress()
		killed = append(killed, s.Running("worker", killed...))
		equal(t, syscall.Kill(killed[len(killed)-1], syscall.SIGKILL), nil)
	}
	load.awaitProgress()
	// 503 is for a request whose fourth worker in a row was killed before taking it.
	load.stop().expectOnly(http.StatusOK, http.StatusBadGateway, http.StatusServiceUnavailable, cut)
	equal(t, s.Running("icm"), icm)
	testenv.Eventually(t, fmt.Sprint("descriptors and mappings to return to ", before), func() bool {
		for i, now := range held() {
			if now > before[i] { // which may include what was open for a moment
				return false
			}
		}
		return true
	})
	testenv.Eventually(t, "the ICM's memory to return", func() bool { return systemtest.Memory(icm, "RssAnon") < memoryBefore+8*mib })
}

func TestRestartsUnderLoadFailNoRequest(t *testing.T) {
	t.Parallel()
	s := up(t, "http.loops = 3")
	load := s.startLoad(12)
	for _, process := range []string{"probe", "icm", "probe/1", "icm"} {
		load.awaitProgress()
		s.Run("restart", process)
	}
	load.awaitProgress()
	load.stop().expectOnly(http.StatusOK)
}

func TestKilledICMRefusesNoConnection(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	worker, hijacked := s.fetch("/pid"), s.hijack()
	target, id := script("flush", "await-cancel")
	s.send(get(target)).head()
	var killed []int
	for range 5 {
		killed = append(killed, s.Running("icm", killed...))
		icm := killed[len(killed)-1]
		systemtest.Pause(t, icm)
		early := s.send(get("/pid"))
		equal(t, syscall.Kill(icm, syscall.SIGKILL), nil)
		equal(t, s.fetch("/pid"), worker)
		equal(t, early.expect(http.StatusOK).body, worker)
	}
	contains(t, s.notes(id), "flush")
	readExactly(t, hijacked.send("alive").reader, "alive")
}
