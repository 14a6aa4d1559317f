// Package console works every page and action of the web console in headless Chromium, against a real system.
package console

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// Text that a page must show and not obey, and how it shows.
const (
	markup       = `<img src=x onerror=alert(1)>&amp;"'`
	hostile      = markup + "\x1b[31m\n\u202e"
	hostileShown = markup + `\x1b[31m\n\u202e`
)

func TestMain(m *testing.M) {
	// The programs are built in the main module, as for all other tests.
	if err := os.Chdir("../.."); err != nil {
		panic(err)
	}
	systemtest.Main(m)
}

// operator is somebody at the console of a system with the instances web1 and web2, which run the shop.
type operator struct {
	tab
	system, second *systemtest.System
}

const config = `
[instance]
name = %q
[deploy]
probation = "0s"
[app]
hang_timeout = "5m"
`

// The steps share a system and a tab, because starting those costs more than all the rest. Each can also run alone.
func TestConsole(t *testing.T) {
	b := startBrowser(t)
	system := systemtest.Up(t, systemtest.Options{App: "examples/shop", Plain: true, Config: fmt.Sprintf(config, "web1")})
	second := systemtest.Launch(t, systemtest.Options{Join: system.Central, Token: system.Token("admin"), Plain: true, Config: fmt.Sprintf(config, "web2")})
	second.AwaitOutput(`msg=serving `)
	operator{tab{t, b}, system, second}.signIn("")
	defer tab{t, b}.leave()

	for _, step := range []struct {
		name string
		run  func(operator)
	}{
		{"overview", overview}, {"locks", locks}, {"many locks", manyLocks}, {"queues", queues}, {"charts", charts},
		{"connections", connections}, {"daemons", daemons}, {"sessions", sessions}, {"caches", caches},
		{"instances", instances}, {"processes", processes}, {"releases", releases}, {"events and audit", history},
		{"keyboard", keyboard}, {"themes", themes}, {"narrow and named", narrowAndNamed}, {"polling", polling},
		{"read only", readOnly}, {"signing in and out", signingInAndOut},
		// These excuse failed calls, so they come last.
		{"restart of central services", centralRestart}, {"disconnection", disconnection}, {"cluster", cluster},
	} {
		passed := t.Run(step.name, func(t *testing.T) {
			defer b.report(t)
			step.run(operator{tab{t, b}, system, second})
		})
		if !passed {
			return // the next would wait in vain, behind an open dialog or a held queue
		}
	}
}

// link returns a sign-in link for a token, or for the administrator.
func (o operator) link(token string, flags ...string) string {
	o.Helper()
	cmd := o.system.Command(append([]string{"console", "--json"}, flags...)...)
	if token != "" {
		cmd = o.system.Command("console", "--json", "--url", o.system.AdminURL, "--central", o.system.Central)
		cmd.Env = append(cmd.Environ(), "WEFT_TOKEN="+token)
	}
	output, err := cmd.Output()
	testenv.Check(o, err)
	var link struct{ URL string }
	testenv.Check(o, json.Unmarshal(output, &link))
	return link.URL
}

func (o operator) signIn(token string, flags ...string) {
	o.Helper()
	o.open(o.link(token, flags...))
	o.loaded("Overview")
}

// weft runs a command, and fails unless its output has all the texts.
func (o operator) weft(command string, want ...string) string {
	o.Helper()
	output := o.system.Run(strings.Fields(command)...)
	systemtest.Contains(o, output, want...)
	return output
}

// audited waits for an entry in the audit log, which may be written after the action has been answered.
func (o operator) audited(action, want string) {
	o.Helper()
	testenv.Eventually(o, "the audit log to have "+want, func() bool { return strings.Contains(o.system.Run("audit", "--action", action), want) })
}

// request asks the shop, with a form for a POST. The channel gets the status, or 0.
func (o operator) request(path, id string, form url.Values) <-chan int {
	r := testenv.Must(http.NewRequestWithContext(o.Context(), http.MethodGet, o.system.URL+path, strings.NewReader(form.Encode())))
	if r.Header.Set("X-Request-Id", id); form != nil {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	status := make(chan int, 1)
	go func() {
		defer close(status)
		if response, err := http.DefaultClient.Do(r); err == nil {
			_, _ = io.Copy(io.Discard, response.Body) // so that the connection is kept
			response.Body.Close()
			status <- response.StatusCode
		}
	}()
	return status
}

func (o operator) expect(status <-chan int, want int) {
	o.Helper()
	if got := <-status; got != want {
		o.Fatalf("the shop answered %d, want %d", got, want)
	}
}
