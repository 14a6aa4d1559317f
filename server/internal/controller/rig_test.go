package controller

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/icm"
)

var subjectPath string

var buildSubject = sync.OnceValues(func() ([]byte, error) {
	return testenv.GoBuild("-o", subjectPath, "github.com/weft/weft/test/apps/subject").CombinedOutput()
})

// TestMain stands in for the weft binary when a controller starts it.
func TestMain(m *testing.M) {
	if os.Getenv(control.EnvChild) != "" {
		if err := runAsChild(os.Args[1]); err != nil {
			fmt.Fprintln(os.Stderr, "weft:", err)
			os.Exit(1)
		}
		return
	}
	os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	dir := testenv.Must(os.MkdirTemp("", "weft-test-"))
	defer os.RemoveAll(dir)
	subjectPath = filepath.Join(dir, "subject")
	m.Run()
}

func runAsChild(subcommand string) (err error) {
	switch subcommand {
	case ICMCommand:
		channel := testenv.Must(control.Open(control.ChannelFD))
		testenv.Must(channel.Receive()) // the Filter, which a rig lacks
		return icm.Run(channel)
	case "copy":
		_, err = io.Copy(os.Stdout, os.Stdin)
		return err
	case "sleep":
		time.Sleep(time.Hour)
	}
	return fmt.Errorf("cannot %s", subcommand)
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// rig is a controller with a real ICM and real workers, whose plans come from the test instead of central services.
type rig struct {
	*controller
	t        *testing.T
	url      string
	said     *lockedBuffer
	settings []config.Setting
}

func newRig(t *testing.T, first ...catalog.Application) *rig {
	t.Helper()
	t.Parallel()
	if output, err := buildSubject(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	local := config.Default()
	local.Dir, local.Functions.Address, local.HTTP.Listeners = t.TempDir(), "127.0.0.1:0", []config.Listener{{Address: "127.0.0.1:0"}}
	testenv.Check(t, local.CompleteWithoutApp())
	r := &rig{t: t, said: new(lockedBuffer)}
	r.controller = newController(Options{Config: local, Parts: InstanceOnly, Stdout: r.said, Stderr: r.said})
	tokens := func() (protocol.Token, error) { return protocol.Token{Name: "rig", Secret: [32]byte{1}}, nil }
	r.access = testenv.Must(joinAccess("unix:"+r.path("absent"), tokens, r.log))
	testenv.Check(t, r.ports.listen())
	r.url = r.ports[0].url
	t.Cleanup(func() {
		r.locked(func() {
			r.stopping = true
			r.ports.close()
			for _, p := range r.children {
				p.process.Kill()
			}
		})
		r.await(func() bool { return len(r.children) == 0 })
		if r.access.close(); t.Failed() {
			t.Log(r.said)
		}
	})
	if outcome, err := r.adopt(r.planOf(first...), "")(t.Context(), 0); err != nil || outcome.Skipped != "is starting" {
		t.Fatalf("before the start: %+v, %v", outcome, err)
	}
	r.locked(r.launchInstance)
	r.begun.Store(true)
	r.await(r.icm.serves)
	for _, a := range first {
		r.must(a.Name, first...)
	}
	return r
}

// shop is the default application, at a release that answers with "rNUMBER".
func shop(release int, args ...string) catalog.Application {
	return catalog.Application{Name: "shop", Default: true, Release: releaseOf(release, args...)}
}

func releaseOf(number int, args ...string) catalog.Release {
	return catalog.Release{Number: number, Args: append([]string{"-tag", fmt.Sprint("r", number)}, args...)}
}

func (r *rig) planOf(applications ...catalog.Application) plan {
	p := plan{description: catalog.Description{Applications: applications, Settings: slices.Clone(r.settings)}, paths: paths{}}
	for _, app := range applications {
		p.paths.set("", app.Name, subjectPath)
	}
	return p
}

// set stores a setting for the plans to come.
func (r *rig) set(app, key, value string) {
	r.settings = append(r.settings, config.Setting{Scope: config.Scope{App: app}, Key: key, Value: value, Source: config.FromDatabase})
}

func (r *rig) begin(ctx context.Context, timeout time.Duration, app string, applications ...catalog.Application) <-chan error {
	wait, result := r.adopt(r.planOf(applications...), app), make(chan error, 1)
	go func() {
		_, err := wait(ctx, cmp.Or(timeout, testenv.Patience))
		result <- err
	}()
	return result
}

func (r *rig) try(app string, applications ...catalog.Application) error {
	return <-r.begin(r.t.Context(), 0, app, applications...)
}

func (r *rig) must(app string, applications ...catalog.Application) {
	r.t.Helper()
	testenv.Check(r.t, r.try(app, applications...))
}

func (r *rig) path(name string) string { return filepath.Join(r.config.Dir, name) }

func (r *rig) write(name, content string) string {
	testenv.Check(r.t, os.WriteFile(r.path(name), []byte(content), 0o600))
	return r.path(name)
}

func (r *rig) erase(name string) { testenv.Check(r.t, os.Remove(r.path(name))) }

var rigClient = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testenv.Patience}

// get returns the body of a 200, or else the status or the error.
func (r *rig) get(path string) string {
	response, err := rigClient.Post(r.url+path, "", nil)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return strconv.Itoa(response.StatusCode)
	}
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func (r *rig) expectAnswer(path, prefix string) {
	r.t.Helper()
	if got := r.get(path); !strings.HasPrefix(got, prefix) {
		r.t.Errorf("%s: got %q, want %q", path, got, prefix)
	}
}

func (r *rig) expectError(err error, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.t.Errorf("%q is missing from: %v", part, err)
		}
	}
}

func (r *rig) rows(keep func(Status) bool) []Status {
	return slices.DeleteFunc(r.status(), func(row Status) bool { return row.Role != RoleWorker || !keep(row) })
}

func (r *rig) pids() (pids []int) {
	for _, row := range r.rows(func(row Status) bool { return row.State == StateRunning }) {
		pids = append(pids, row.PID)
	}
	return pids
}

// awaitWorkers waits until they are exactly these, each as "NAME RELEASE STATE".
func (r *rig) awaitWorkers(want ...string) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("the workers %q", want), func() bool {
		var got []string
		for _, row := range r.rows(func(Status) bool { return true }) {
			got = append(got, fmt.Sprint(row.Name, " ", row.Release, " ", row.State))
		}
		return slices.Equal(got, want)
	})
}

func (r *rig) awaitSaid(text string, times int) {
	r.t.Helper()
	testenv.Eventually(r.t, text, func() bool { return strings.Count(r.said.String(), text) >= times })
}

func (r *rig) running() []catalog.Running {
	return testenv.Must(r.reportApplications(r.t.Context(), struct{}{}))
}
