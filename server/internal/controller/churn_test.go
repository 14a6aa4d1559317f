package controller

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"
)

// Changes overlap, fail and are called off at random moments, between restarts of workers and of the ICM.
func TestRandomChangesDropNoRequestAndConverge(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newRig(t, shop(1)), rand.New(rand.NewPCG(seed, 0))
			loaded, endLoad := context.WithCancel(t.Context())
			var load, changes sync.WaitGroup
			defer load.Wait()
			defer endLoad()
			for range 2 {
				load.Go(func() {
					for ; loaded.Err() == nil; time.Sleep(time.Millisecond) {
						if got := r.get("/"); !strings.HasPrefix(got, "r") {
							t.Errorf("a request got %q", got)
						}
					}
				})
			}
			application := shop(1)
			for step := 2; step < 80; step++ {
				switch random.IntN(8) {
				case 0:
					application = shop(step, "-fail-while", "/")
				case 1:
					application.Canary, application.CanaryPercent = new(releaseOf(step)), 1+random.IntN(99)
				case 2:
					r.set("shop", "app.workers", fmt.Sprint(1+random.IntN(3)))
				case 3:
					r.set("", "http.max_connections", fmt.Sprint(1000+step))
				case 4:
					changes.Go(func() { _, _ = r.restart("") }) // a change may take its workers away
				default:
					application = shop(step)
				}
				result := r.begin(t.Context(), time.Duration(1+random.IntN(40))*time.Millisecond, []string{"", "shop"}[random.IntN(2)], application)
				changes.Go(func() { t.Log("step", step, "ended with", <-result) })
				time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
			}
			changes.Wait()
			r.set("shop", "app.workers", "2")
			r.must("", shop(100))
			r.awaitWorkers("shop/1 100 running", "shop/2 100 running")
			r.await(func() bool { return len(r.children) == 3 })
		})
	}
}
