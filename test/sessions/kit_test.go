// Package sessions tests users' sessions with real processes.
package sessions

import (
	"flag"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "5") // the tests mostly wait for leases and expiry; the command line overrides it
	systemtest.Main(m)
}

const subject = "test/sessions/subject"

var (
	must     = testenv.Check
	contains = systemtest.Contains
	web      = http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}, Timeout: testenv.Patience}
)

// browser has one cookie.
type browser struct {
	url, cookie string
	header      http.Header
}

type reply struct {
	status, worker int // 0 if there was none, or it was cut short
	body           string
	header         http.Header
	cookie         *http.Cookie
}

// do posts a form, if there is one.
func (b *browser) do(path, form string) (r reply) {
	method := http.MethodGet
	if form != "" {
		method = http.MethodPost
	}
	request := testenv.Must(http.NewRequest(method, b.url+path, strings.NewReader(form)))
	if b.header != nil {
		request.Header = b.header.Clone()
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Cookie", "theme=dark; "+b.cookie)
	response, err := web.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{body: err.Error()}
	}
	r.status, r.body, r.header = response.StatusCode, string(body), response.Header
	r.worker, _ = strconv.Atoi(r.header.Get("Worker"))
	for _, r.cookie = range response.Cookies() {
		b.cookie = r.cookie.Name + "=" + r.cookie.Value
	}
	return r
}

func (b *browser) expect(t *testing.T, path, form string, status int, body string) reply {
	t.Helper()
	r := b.do(path, form)
	if r.status != status || !strings.Contains(r.body, body) || body == "" && r.body != "" {
		t.Fatalf("%s %.40s: got %d %q; want %d %q", path, form, r.status, r.body, status, body)
	}
	return r
}

func listed(s *systemtest.System, flags ...string) []client.SessionInfo {
	return systemtest.List[client.SessionInfo](s, append([]string{"sessions"}, flags...)...)
}

// join adds an instance that runs what is deployed.
func join(t *testing.T, to *systemtest.System, options systemtest.Options) *systemtest.System {
	t.Helper()
	options.Join, options.Token = to.Central, to.Token("admin")
	s := systemtest.Up(t, options)
	s.AwaitServing()
	return s
}
