// Package deploy_test rolls releases out to real instances with the weft command.
package deploy_test

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // several tests mostly wait; the command line overrides it
	systemtest.Main(m)
}

const noProbation = "[deploy]\nprobation = \"0s\"\n"

// system is "weft central", and instances that join it without a binary.
type system struct {
	*systemtest.System
	t         *testing.T
	notes     string // the directory in which the subject keeps its notes
	options   setup
	instances []*instance
	answers   sync.Map // the set of those that orders have got
}

type setup struct {
	instances      int
	config         string // of central services
	instanceConfig string
	database       string
	home           string // of central services
	// raced has the race detector watch Weft, which makes an upload take many seconds.
	raced bool
}

type instance struct {
	*systemtest.System
	name string
}

// start returns a system that serves the version v1 of "shop".
func start(t *testing.T, options setup) *system {
	t.Helper()
	s := &system{t: t, notes: t.TempDir(), options: options}
	s.System = systemtest.Up(t, systemtest.Options{Config: options.config, Database: options.database, Home: options.home, Plain: !options.raced})
	for range options.instances {
		s.join()
	}
	s.Run("deploy", "--env", "NOTES="+s.notes, s.binary("v1"))
	for _, i := range s.instances {
		i.AwaitServing()
	}
	return s
}

func (s *system) join() *instance {
	s.t.Helper()
	i := &instance{name: fmt.Sprint("web", len(s.instances)+1)}
	s.instances = append(s.instances, i)
	s.launch(i, "")
	return i
}

func (s *system) launch(i *instance, home string) {
	s.t.Helper()
	i.System = systemtest.Launch(s.t, systemtest.Options{
		Join: s.Central, Token: s.Token("admin"), Flags: []string{"--instance", i.name}, Prefix: "export PLACE=" + i.name,
		Config: s.options.instanceConfig, Home: home, Plain: !s.options.raced,
	})
	i.AwaitOutput(`msg=joined `)
	i.Running("icm")
}

// binary returns the path of a subject that answers with a version.
func (s *system) binary(version string) string {
	s.t.Helper()
	path := filepath.Join(s.notes, version, "shop")
	if _, err := os.Stat(path); err != nil {
		s.file(version, append(s.subject(), "\n"+version...))
	}
	return path
}

func (s *system) subject() []byte {
	return testenv.Must(os.ReadFile(systemtest.BuildPlain(s.t, "test/deploy/subject")))
}

func (s *system) file(folder string, content []byte) string {
	s.t.Helper()
	path := filepath.Join(s.notes, folder, "shop")
	testenv.Check(s.t, os.Mkdir(filepath.Dir(path), 0o700))
	testenv.WriteProgram(s.t, path, content)
	return path
}

func (s *system) noted(name string) []string {
	text, _ := os.ReadFile(filepath.Join(s.notes, name)) // there is none before the first note
	return strings.Fields(string(text))
}

// awaitGate waits until a process of the subject stands at its gate, and returns how to open that.
func (s *system) awaitGate() (open func()) {
	s.t.Helper()
	testenv.Eventually(s.t, "the subject to reach its gate", func() bool { return len(s.noted("waiting")) > 0 })
	return func() { testenv.Check(s.t, os.WriteFile(filepath.Join(s.notes, "open"), nil, 0o600)) }
}

func (s *system) closeGate() {
	os.Remove(filepath.Join(s.notes, "open"))
	os.Remove(filepath.Join(s.notes, "waiting"))
}

func (s *system) awaitRolloutEnd() {
	s.t.Helper()
	testenv.Eventually(s.t, "the rollout to end", func() bool { return systemtest.List[server.AppStatus](s.System, "apps")[0].Rollout == "" })
}

func (i *instance) get(path string) string { return systemtest.Get(i.URL + path).Text() }

// expectServing checks, without waiting, what instances answer; by default all.
func (s *system) expectServing(want string, instances ...*instance) {
	s.t.Helper()
	if instances == nil {
		instances = s.instances
	}
	for _, i := range instances {
		if got := i.get("/"); got != want {
			s.t.Fatalf("%s answers %q, not %q", i.name, got, want)
		}
	}
}

func (s *system) urls() (urls []string) {
	for _, i := range s.instances {
		urls = append(urls, i.URL)
	}
	return urls
}

// load posts numbered orders, which Go's client never repeats. The function that it returns ends
// it, checks that each was answered and handled exactly once, and returns the versions that answered.
func (s *system) load(urls ...string) (finish func() []string) {
	var stopped atomic.Bool
	var sent atomic.Int64
	var clients sync.WaitGroup
	for i, url := range slices.Repeat(urls, 2) {
		clients.Go(func() {
			time.Sleep(time.Duration(i) * 7 * time.Millisecond) // out of step with the others
			c := &http.Client{Transport: &http.Transport{}, Timeout: testenv.Patience}
			defer c.CloseIdleConnections()
			// The subject takes most of this time over each, so one is nearly always under way.
			for pace := time.Tick(40 * time.Millisecond); !stopped.Load(); <-pace {
				order := io.MultiReader(strings.NewReader(fmt.Sprint(sent.Add(1))))
				s.answers.Store(systemtest.Post(c, url, order).Text(), nil)
			}
		})
	}
	s.t.Cleanup(func() { stopped.Store(true); clients.Wait() })
	testenv.Eventually(s.t, "the first order", func() bool { return len(s.noted("orders")) > 0 })
	return func() (versions []string) {
		s.t.Helper()
		stopped.Store(true)
		clients.Wait()
		for got := range s.answers.Range {
			if versions = append(versions, got.(string)); !strings.HasPrefix(got.(string), "v") {
				s.t.Errorf("an order got %q", got)
			}
		}
		handled := s.noted("orders")
		count := len(handled)
		slices.Sort(handled)
		if distinct := len(slices.Compact(handled)); count != distinct || count != int(sent.Load()) {
			s.t.Errorf("of %d orders, %d were handled, %d times in all", sent.Load(), distinct, count)
		}
		s.t.Logf("%d orders", count)
		slices.Sort(versions)
		return versions
	}
}

// awaitOrder waits until a version has answered the load.
func (s *system) awaitOrder(version string) {
	s.t.Helper()
	testenv.Eventually(s.t, version+" to answer an order", func() bool {
		_, answered := s.answers.Load(version)
		return answered
	})
}

func equal(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
