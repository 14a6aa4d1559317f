package sessions

import (
	"encoding/json"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

var faultRounds = flag.Int("fault-rounds", 1, "how often the shoppers meet a dead worker, dead central services, a dead instance and a deploy")

const (
	shop     = "examples/shop"
	shoppers = 1000
	// thinking leaves a small machine the time to start processes.
	thinking = time.Second
)

// shopper remembers what became of each item: true if it was acknowledged.
type shopper struct {
	browser
	mutex sync.Mutex
	sent  map[string]bool
}

func (s *shopper) add(b *browser, item string) bool {
	acknowledged := b.do("/cart", "item="+item).status == 200
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.sent[item] = acknowledged
	return acknowledged
}

func (s *shopper) checkCart(t *testing.T) {
	var cart struct{ Items []string }
	testenv.Eventually(t, "a cart", func() bool {
		r := s.do("/cart", "")
		return r.status == 200 && json.Unmarshal([]byte(r.body), &cart) == nil
	})
	times := map[string]int{}
	for _, item := range cart.Items {
		if _, sent := s.sent[item]; !sent || times[item] > 0 {
			t.Errorf("%s is in a cart twice, or in another's", item)
		}
		times[item]++
	}
	for item, acknowledged := range s.sent {
		if acknowledged && times[item] == 0 {
			t.Errorf("%s was acknowledged, and is lost", item)
		}
	}
}

func TestAThousandShoppersLoseNothing(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "haproxy")
	testenv.Descriptors(t, 6000)
	// The race detector would leave no time for the shoppers; the other tests have it.
	central := systemtest.Up(t, systemtest.Options{Plain: true, Config: fmt.Sprintf("[deploy]\nprobation = \"0s\"\n[central]\naddress = %q\nadmin_address = \"127.0.0.1:0\"\n", systemtest.FreeAddress(t))})
	options, instances := make([]systemtest.Options, 2), make([]*systemtest.System, 2)
	var addresses []string
	for i := range options {
		address, agent := systemtest.FreeAddress(t), systemtest.FreeAddress(t)
		options[i] = systemtest.Options{Plain: true, Home: t.TempDir(), Join: central.Central, Token: central.Token("admin"), Flags: []string{"--instance", fmt.Sprint("web", i)},
			Config: fmt.Sprintf("[instance]\nagent_address = %q\n[[http.listeners]]\naddress = %q\n", agent, address)}
		instances[i] = systemtest.Launch(t, options[i])
		instances[i].AwaitOutput(`msg=joined `)
		addresses = append(addresses, address)
	}
	releases := 0
	deploy := func() {
		releases++
		central.Run("deploy", systemtest.BuildPlain(t, shop), "-addr", fmt.Sprint("unused:", releases))
	}
	deploy()
	central.Run("scale", "shop", "2")
	front := systemtest.FreeAddress(t)
	central.StartHAProxy("--https", "", "--functions", "", "--http", front)
	url := "http://" + front

	var acknowledged, failed atomic.Int64
	var shopping sync.WaitGroup
	closing := make(chan struct{})
	leave := sync.OnceFunc(func() { close(closing); shopping.Wait() })
	defer leave()
	all := make([]*shopper, shoppers)
	for i := range all {
		s := &shopper{browser: browser{url: url}, sent: map[string]bool{}}
		all[i] = s
		add := func(b *browser, item string) {
			if s.add(b, item) {
				acknowledged.Add(1)
			} else {
				failed.Add(1)
			}
		}
		shopping.Go(func() {
			for n, pause := 0, thinking*time.Duration(i)/shoppers; ; n, pause = n+1, thinking {
				select {
				case <-closing:
					return
				case <-time.After(pause):
				}
				var tabs sync.WaitGroup
				if tab := s.browser; tab.cookie != "" && n%4 == i%4 { // a second tab, which finds its own way to an instance
					tab.url = "http://" + addresses[n/4%2]
					tabs.Go(func() { add(&tab, fmt.Sprintf("%d-%d-tab", i, n)) })
				}
				add(&s.browser, fmt.Sprintf("%d-%d", i, n))
				tabs.Wait()
			}
		})
	}
	progress := func() {
		goal := acknowledged.Load() + shoppers
		testenv.Eventually(t, "more items", func() bool { return acknowledged.Load() >= goal })
	}
	for round := range *faultRounds {
		i := round % 2
		progress()
		must(t, syscall.Kill(instances[i].Running("worker"), syscall.SIGKILL))
		progress()
		must(t, syscall.Kill(central.Running("central"), syscall.SIGKILL))
		progress()
		deploy()
		progress()
		instances[i].Signal(syscall.SIGKILL)
		instances[i].Wait()
		progress()
		instances[i] = systemtest.Launch(t, options[i])
		instances[i].Running("worker")
	}
	progress()
	leave()
	for _, s := range all {
		s.checkCart(t)
	}
	t.Logf("%d items were acknowledged, and %d requests failed", acknowledged.Load(), failed.Load())
}
