package apps_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

var recyclings = flag.Int("recyclings", 40, "how many workers are recycled, 100 ms apart; 600 take a minute")

func TestFullCapacityRemainsAfterConstantRecycling(t *testing.T) {
	t.Parallel()
	const workers, slots = 3, 2
	s := up(t, systemtest.Options{Config: fmt.Sprintf("app.workers = %d\napp.slots = %d", workers, slots)})
	icm := s.Running("icm")
	descriptors := func() int { return systemtest.Descriptors(s.PID()) + systemtest.Descriptors(icm) }
	before, over := descriptors(), make(chan struct{})

	var load sync.WaitGroup
	load.Go(func() {
		for random := rand.New(rand.NewPCG(1, 2)); ; {
			var burst sync.WaitGroup
			for range random.IntN(8 * workers * slots) {
				burst.Go(func() { s.expect("/", "subject ") })
			}
			burst.Wait()
			select {
			case <-over:
				return
			case <-time.After(time.Duration(random.IntN(4)*random.IntN(70)) * time.Millisecond):
			}
		}
	})
	pace := time.NewTicker(100 * time.Millisecond)
	defer pace.Stop()
	for i := range *recyclings {
		<-pace.C
		if _, err := (server.Instance{Dir: s.Dir}).Restart(t.Context(), fmt.Sprint("subject/", i%workers+1)); err != nil {
			t.Error(err)
		}
	}
	close(over)
	load.Wait()
	s.AwaitRunning()

	must(t, os.WriteFile(s.file("hold"), nil, 0o600))
	for range workers * slots {
		load.Go(func() { s.expect("/?do=hold&it=hold", "") })
	}
	testenv.Eventually(t, "every slot to be in use", func() bool { return strings.Count(s.Output(), "holds a request") == workers*slots })
	must(t, os.Remove(s.file("hold")))
	load.Wait()
	// The spare is for what a process opens once, at first use.
	testenv.Eventually(t, "the old workers' descriptors to be closed", func() bool { return descriptors() <= before+4 })
	if strings.Contains(s.Output(), "level=ERROR") {
		t.Error("a worker failed")
	}
}
