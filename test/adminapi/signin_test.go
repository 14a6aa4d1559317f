package adminapi

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func testSignIn(c caller) {
	t, nobody := c.t, c.anonymous()
	url := parse[struct{ URL string }](c, c.Run("console", "--json")).URL
	secret, ok := strings.CutPrefix(url, c.AdminURL+"/console/#link=")
	if !ok {
		t.Fatalf("the link is %s", url)
	}
	nobody.with("Authorization: Console "+secret).expect("GET /v1/whoami", "", 401)

	var racing sync.WaitGroup
	var admitted atomic.Int32
	var key string
	for range 8 {
		racing.Go(func() {
			answer, header := nobody.try("POST /v1/console/signin", fmt.Sprintf(`{"link": %q}`, secret))
			if header.Get("Set-Cookie") != "" || header.Get("Cache-Control") != "no-store" {
				t.Errorf("the header is %v", header)
			}
			if body, ok := strings.CutPrefix(answer, "201 "); !ok {
				contains(t, answer, "401 ", "has been used")
			} else if admitted.Add(1) == 1 {
				key = parse[struct{ Key string }](c, body).Key
			}
		})
	}
	if racing.Wait(); admitted.Load() != 1 {
		t.Fatalf("the link worked %d times", admitted.Load())
	}
	browser := nobody.with("Authorization: Console " + key)
	browser.expect("GET /v1/whoami", "", 200, `{"system":"WFT","token":"admin","scopes":["admin"],"expires":"`)
	browser.expect("POST /v1/console/links", "", 403, "only a token")
	nobody.expect("POST /v1/console/signin", fmt.Sprintf(`{"link": %q}`, key), 401)
	nobody.bearer(key).expect("GET /v1/whoami", "", 401)

	kept := c.Output() + c.await("/v1/audit", "console link") + c.await("/v1/audit", "console signin")
	for _, file := range testenv.Must(filepath.Glob(filepath.Join(c.Dir, "system.db*"))) {
		kept += string(testenv.Must(os.ReadFile(file)))
	}
	if strings.Contains(kept, secret) || strings.Contains(kept, key) {
		t.Error("a secret is in the log, the audit log or the database")
	}
	browser.expect("POST /v1/console/signout", "", 200)
	browser.expect("GET /v1/whoami", "", 401, "weft console")

	brief := c.newToken("brief", "read")
	browser, unused := c.signIn(brief.newLink()), brief.newLink()
	remote := c.Command("console", "--central", c.Central, "--url", "https://weft.example.com/")
	remote.Env = append(remote.Environ(), "WEFT_TOKEN="+strings.TrimPrefix(brief.headers[0], "Authorization: Bearer "))
	printed := systemtest.Start(t, remote).AwaitOutput(`https://weft.example.com/console/#link=(\w+)\n`)
	c.signIn(fmt.Sprintf(`{"link": %q}`, printed[1])).expect("GET /v1/whoami", "", 200, `"token":"brief","scopes":["read"]`)
	c.Run("token", "revoke", "brief")
	c.newToken("brief", "admin")
	browser.expect("GET /v1/whoami", "", 401)
	nobody.expect("POST /v1/console/signin", unused, 401)
}

func testOtherSites(c caller) {
	admin := c.anonymous().bearer(c.Token("admin"))
	link := admin.newLink()
	for _, header := range []string{
		"Host: rebound.example", "Host: 127.0.0.1.example:8100", "Host: localhost.example", "Host: weft.example.com.example",
		"Origin: https://other.example", "Origin: null", "Origin: " + c.URL, "Sec-Fetch-Site: same-site", "Sec-Fetch-Site: cross-site",
	} {
		c.with(header).expect("GET /v1/apps", "", 403)
		c.with(header).expect("POST /v1/console/signout", "", 403)
		c.anonymous().with(header).expect("POST /v1/console/signin", link, 403)
		admin.with(header).expect("GET /v1/apps", "", 200)
	}
	c.signIn(link)
	c.anonymous().with("Host: rebound.example").expect("GET /console/", "", 403, "central.admin_hosts")
	for _, host := range []string{"localhost:9000", "[::1]:8100", "[::1]", "10.0.0.7", "WEFT.example.com.:443", testenv.Must(os.Hostname())} {
		c.anonymous().with("Host: "+host).expect("GET /console/", "", 200, "<html")
		c.with("Host: "+host, "Origin: https://"+host).expect("GET /v1/apps", "", 200)
	}
	c.anonymous().expect("GET /", "", 302, "/console/")
	_, page := c.anonymous().try("GET /console/", "")
	contains(c.t, fmt.Sprint(page), "default-src 'none'", "frame-ancestors 'none'", "no-referrer", "nosniff")
	answer, preflight := c.anonymous().with("Origin: "+c.URL, "Access-Control-Request-Method: POST").try("OPTIONS /v1/console/signin", "")
	if strings.HasPrefix(answer, "2") || preflight.Get("Access-Control-Allow-Origin") != "" {
		c.t.Errorf("a preflight gets %s with %v", answer, preflight)
	}
}

func testScopes(c caller) {
	reader, locker := c.signIn(c.newToken("reader", "read").newLink()), c.anonymous().bearer(c.Token("client"))
	for _, path := range []string{"cluster", "instances", "processes", "traffic", "connections", "apps", "apps/subject/releases", "queues", "caches", "events"} {
		reader.expect("GET /v1/"+path, "", 200)
		locker.expect("GET /v1/"+path, "", 403, "read")
		c.anonymous().expect("GET /v1/"+path, "", 401)
	}
	locker.expect("POST /v1/console/links", "", 403, "read")
	for line, body := range map[string]string{
		"GET /v1/slow": "", "GET /v1/sessions": "", "GET /v1/audit": "",
		"POST /v1/instances/a/drain": "", "POST /v1/instances/a/stop": "", "POST /v1/processes/restart": `{"name": "central"}`,
		"POST /v1/apps/subject/rollback": "", "POST /v1/apps/subject/stop": "", "POST /v1/locks/remove": `{"name": "a"}`,
		"POST /v1/queues/reports/hold": `{"at": "both"}`, "POST /v1/queues/reports/release": "", "POST /v1/queues/reports/resize": `{"length": 1}`,
		"POST /v1/caches/clear": `{"app": "subject"}`, "POST /v1/sessions/end": `{"user": "a"}`,
	} {
		reader.expect(line, body, 403, `"code":"forbidden"`, "reader")
	}
}

func testRestartOfCentral(c caller) {
	admin := c.anonymous().bearer(c.Token("admin"))
	used, unused := admin.newLink(), admin.newLink()
	left := c.signIn(used)
	left.expect("POST /v1/console/signout", "", 200)

	first := c.Running("central")
	// The process may exit before its answer is out.
	if answer, header := c.try("POST /v1/processes/restart", `{"name": "central", "instance": "`+c.instance()+`"}`); header != nil {
		contains(c.t, answer, `202 {"restarted":[]}`)
	}
	second := c.Running("central", first)
	c.audited("instance restart", "weft restart central")
	c.await("/v1/events?kind=central", `"event":"started"`)
	must(c.t, syscall.Kill(second, syscall.SIGKILL))
	c.Running("central", second)

	c.await("/v1/whoami", `"token":"operator"`)
	left.expect("GET /v1/whoami", "", 401)
	c.anonymous().expect("POST /v1/console/signin", used, 401)
	c.signIn(unused)
	if starts := strings.Count(c.expect("GET /v1/events?kind=central", "", 200), `"started"`); starts != 3 {
		c.t.Errorf("the history has %d starts of central services", starts)
	}
}
