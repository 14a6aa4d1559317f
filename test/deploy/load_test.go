package deploy_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/coder/websocket"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestFiftyDeploysAndRollbacksLoseAndRepeatNoRequest(t *testing.T) {
	t.Parallel()
	pgtest.Both(t, func(t *testing.T, url string) {
		t.Parallel()
		s := start(t, setup{instances: 3, config: noProbation, database: url})
		finish := s.load(s.urls()...)
		history := []string{"v1"}
		for round := range 50 {
			if round%3 == 2 {
				s.Run("rollback", "shop")
				history = history[:len(history)-1]
			} else {
				version, mark := fmt.Sprint("v", 2+round%4), fmt.Sprint("-", round)
				s.Run("deploy", "--env", "MARK="+mark, s.binary(version))
				history = append(history, version+mark)
				s.awaitOrder(version)
			}
			s.expectServing(history[len(history)-1])
		}
		equal(t, finish(), "v1", "v2", "v3", "v4", "v5")
		equal(t, s.noted("steps"), "v1", "v2", "v3", "v5", "v4")
		if kept := len(systemtest.List[server.ReleaseStatus](s.System, "releases", "shop")); kept != 10 {
			t.Errorf("%d releases are kept", kept)
		}
	})
}

func TestOneWorkerThatTakesTwoSecondsToStartIsDeployedTenTimes(t *testing.T) {
	t.Parallel()
	s := start(t, setup{instances: 1, config: noProbation})
	finish := s.load(s.urls()...)
	for round := range 10 {
		version := fmt.Sprint("v", 2-round%2)
		s.Run("deploy", s.binary(version), "-delay", "2s")
		s.expectServing(version)
	}
	equal(t, finish(), "v1", "v2")
}

func TestWebSocketsAreToldOfFiveDeploysAndOldWorkersGo(t *testing.T) {
	t.Parallel()
	s := start(t, setup{instances: 1, config: noProbation, instanceConfig: "[app]\nstream_grace = \"5s\"\n"})
	web := s.instances[0]
	var held []*websocket.Conn
	for round := range 5 {
		socket, _, err := websocket.Dial(t.Context(), web.URL+"/socket", nil) //nolint:bodyclose // the socket owns it
		testenv.Check(t, err)
		defer socket.CloseNow() //nolint:errcheck // the worker has closed it
		s.Run("deploy", s.binary(fmt.Sprint("v", 2-round%2)))
		if _, told, err := socket.Read(t.Context()); string(told) != fmt.Sprintf("v%d drains", 1+round%2) {
			t.Fatalf("the socket was told %q: %v", told, err)
		}
		held = append(held, socket)
	}
	for _, socket := range held {
		if _, _, err := socket.Read(t.Context()); err == nil {
			t.Error("a socket has outlasted its grace")
		}
	}
	testenv.Eventually(t, "only the newest worker to be left", func() bool {
		return len(slices.DeleteFunc(web.Processes(), func(row server.ProcessStatus) bool { return row.Role != "worker" })) == 1
	})
	s.expectServing("v2")
}

func TestACanaryGetsItsShareUntilItIsEndedOrPromoted(t *testing.T) {
	t.Parallel()
	s := start(t, setup{instances: 2, config: noProbation})
	finish := s.load(s.urls()...)
	systemtest.Contains(t, s.Run("deploy", "--canary", "20", s.binary("v2")), "20% from release 2 and the rest from 1 on 2 instances")
	systemtest.Contains(t, s.Run("apps"), "1, canary 2 at 20%")
	for _, i := range s.instances {
		answers := map[string]int{}
		for range 400 {
			answers[i.get("/")]++
		}
		if answers["v2"] < 35 || answers["v2"] > 135 || answers["v1"]+answers["v2"] != 400 {
			t.Errorf("%s answers %v", i.name, answers)
		}
	}
	expectOnly := func(version string) {
		t.Helper()
		for range 20 {
			s.expectServing(version)
		}
	}
	s.Run("rollback", "shop")
	expectOnly("v1")
	s.Run("deploy", "--canary", "50%", s.binary("v2"))
	s.Run("promote", "shop")
	expectOnly("v2")
	s.awaitOrder("v2")
	s.Run("rollback", "shop")
	expectOnly("v1")
	equal(t, finish(), "v1", "v2")
}
