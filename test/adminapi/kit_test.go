// Package adminapi tests the admin API against a running system, as the console uses it.
package adminapi

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { systemtest.Main(m) }

const subject = "test/adminapi/subject"

var (
	must     = testenv.Check
	contains = systemtest.Contains
)

// caller sends requests to a system, with headers written "NAME: VALUE".
type caller struct {
	*systemtest.System
	t       *testing.T
	base    string
	headers []string
}

func (c caller) with(headers ...string) caller {
	c.headers = append(c.headers[:len(c.headers):len(c.headers)], headers...)
	return c
}

func (c caller) bearer(token string) caller { return c.with("Authorization: Bearer " + token) }

func (c caller) anonymous() caller { return caller{c.System, c.t, c.base, nil} }

// user calls the application.
func (c caller) user() caller { return caller{c.System, c.t, c.URL, nil} }

// try sends "METHOD PATH", and returns "STATUS BODY" or the error.
func (c caller) try(line, body string) (string, http.Header) {
	method, path, _ := strings.Cut(line, " ")
	request := testenv.Must(http.NewRequestWithContext(c.t.Context(), method, c.base+path, strings.NewReader(body)))
	for _, header := range c.headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err.Error(), nil
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // a part fails the comparison
	return fmt.Sprintf("%d %s", response.StatusCode, answer), response.Header
}

// expect returns the answer's body.
func (c caller) expect(line, body string, status int, parts ...string) string {
	c.t.Helper()
	answer, _ := c.try(line, body)
	rest, ok := strings.CutPrefix(answer, fmt.Sprint(status, " "))
	if !ok {
		c.t.Fatalf("%s %s: got %.1000s; want %d", line, body, answer, status)
	}
	contains(c.t, rest, parts...)
	return rest
}

// await repeats a GET until it succeeds with a part in its answer.
func (c caller) await(path, part string) (body string) {
	c.t.Helper()
	testenv.Eventually(c.t, path+" has "+part, func() (ok bool) {
		answer, _ := c.try("GET "+path, "")
		body, ok = strings.CutPrefix(answer, "200 ")
		return ok && strings.Contains(body, part)
	})
	return body
}

func parse[T any](c caller, text string) (value T) {
	c.t.Helper()
	must(c.t, json.Unmarshal([]byte(text), &value))
	return value
}

// newToken returns a bearer of some scopes.
func (c caller) newToken(name string, scopes ...string) caller {
	c.t.Helper()
	created := c.Run(append([]string{"token", "create", "--json", name}, scopes...)...)
	return c.anonymous().bearer(parse[struct{ Token string }](c, created).Token)
}

// newLink returns the body with which to sign in.
func (c caller) newLink() string {
	c.t.Helper()
	return fmt.Sprintf(`{"link": %q}`, parse[struct{ Link string }](c, c.expect("POST /v1/console/links", "", 201)).Link)
}

func (c caller) signIn(link string) caller {
	c.t.Helper()
	c = c.anonymous()
	return c.with("Authorization: Console " + parse[struct{ Key string }](c, c.expect("POST /v1/console/signin", link, 201)).Key)
}

// audited checks that the latest entry of an action is that of the token "operator".
func (c caller) audited(action string, parts ...string) {
	c.t.Helper()
	path := "/v1/audit?limit=1&who=operator&action=" + strings.ReplaceAll(action, " ", "+")
	for _, part := range append(parts, `"error":""`) {
		c.await(path, part)
	}
}

// The tests share one system, in this order.
func TestAPI(t *testing.T) {
	t.Parallel()
	system := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Config: "[central]\nadmin_hosts = ['weft.example.com']\n"})
	admin := caller{System: system, t: t, base: system.AdminURL}.bearer(system.Token("admin"))
	operator := admin.signIn(admin.newToken("operator", "admin").newLink())
	for _, test := range []struct {
		name string
		run  func(caller)
	}{
		{"sign-in", testSignIn}, {"other sites", testOtherSites}, {"scopes", testScopes}, {"mistakes", testMistakes},
		{"traffic", testTraffic}, {"locks", testLocks}, {"reserved locks", testReservedLocks}, {"queues", testQueues},
		{"caches", testCaches}, {"sessions", testSessions}, {"releases", testReleases}, {"instances", testInstances},
		{"restart of central services", testRestartOfCentral}, {"pages", testPages},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(caller{system, t, operator.base, operator.headers}) })
	}
}
