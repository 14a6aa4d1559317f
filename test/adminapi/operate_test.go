package adminapi

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func (c caller) instance() string {
	c.t.Helper()
	return parse[struct{ Instances []struct{ Name string } }](c, c.await("/v1/instances", `"name"`)).Instances[0].Name
}

func testMistakes(c caller) {
	instance := c.instance()
	for _, m := range []struct {
		line, body string
		status     int
		complaint  string
	}{
		{"GET /v1/instances?all=1", "", 400, "no query"},
		{"GET /v1/queues?instanse=a", "", 400, "not one of instance"},
		{"GET /v1/queues?instance=nowhere", "", 422, "nowhere"},
		{"GET /v1/traffic?after=yesterday", "", 400, "write a time"},
		{"GET /v1/traffic?app=a&instance=b", "", 400, "either"},
		{"GET /v1/connections?limit=0", "", 400, "from 1"},
		{"GET /v1/slow?limit=x", "", 400, "from 1"},
		{"GET /v1/events?kind=queues", "", 400, "choose from"},
		{"GET /v1/events?after=-1", "", 400, "previous page"},
		{"GET /v1/audit?limit=201", "", 400, "to 200"},
		{"GET /v1/audit?failed=maybe", "", 400, "true or false"},
		{"GET /v1/sessions?after=x", "", 400, "previous page"},
		{"GET /v1/locks/search?after=x", "", 400, "no pages"},
		{"GET /v1/locks/search?mode=Q", "", 400, "mode"},
		{"GET /v1/apps/subjekt/releases", "", 422, "subject"},
		{"GET /v1/rollouts/none", "", 422, "no record"},
		{"GET /v1/rollouts/none?events=-1", "", 400, "number of events"},
		{"GET /v1/instances/a/drain", "", 405, "POST"},
		{"POST /v1/instances/a/explode", "", 404, "docs/api.md"},
		{"POST /v1/instances/nowhere/resume", "", 422, "nowhere"},
		{"POST /v1/instances/a/drain", `{"timeout": 5}`, 400, "a string"},
		{"POST /v1/instances/a/drain", `{"timeout": "2h"}`, 400, "less than"},
		{"POST /v1/processes/restart", `{"instance": "` + instance + `"}`, 400, "name"},
		{"POST /v1/processes/restart", `{"instance": "` + instance + `", "name": "subject/9"}`, 422, "no process is named"},
		{"POST /v1/processes/restart", `{"instance": "` + instance + `", "name": "controller"}`, 422, "cannot restart itself"},
		{"POST /v1/apps/subject/rollback", `{"to": 0}`, 400, "from 1"},
		{"POST /v1/apps/subject/rollback", `{"to": 99}`, 422, "99"},
		{"POST /v1/apps/subject/promote", `{"to": 1}`, 400, "for a rollback"},
		{"POST /v1/queues/reports/hold", `{"at": "top"}`, 400, "entrance"},
		{"POST /v1/queues/report/release", "", 422, "reports"},
		{"POST /v1/queues/reports/resize", "", 400, "say what"},
		{"POST /v1/queues/reports/resize", `{"parallel": -1}`, 422, "parallel"},
		{"POST /v1/caches/clear", `{"name": "prices"}`, 400, "app"},
		{"POST /v1/caches/clear", `{"app": "subject", "name": "price"}`, 422, "subject/prices"},
		{"POST /v1/sessions/end", `{"app": "subject"}`, 400, "say which"},
		{"POST /v1/sessions/end", `{"handle": "12"}`, 400, "16 hexadecimal"},
		{"POST /v1/locks/remove", `{"all": true}`, 400, "owner"},
		{"POST /v1/locks/remove", `{"key": ["1"]}`, 400, "needs a name"},
		{"POST /v1/console/signin", `{"link": "` + strings.Repeat("x", 2000) + `"}`, 413, "1024 bytes"},
		{"POST /v1/console/signin", `{}`, 400, "#link="},
	} {
		c.expect(m.line, m.body, m.status, `{"error":"`, m.complaint)
	}
}

func testTraffic(c caller) {
	type point struct {
		Time             time.Time
		Requests, Errors int
		Stages           map[string]struct {
			P99 float64 `json:"p99_us"`
		}
	}
	type traffic struct{ Points []point }
	instance := c.instance()
	// From a point that has the instance on, none of its requests is missed.
	after := parse[traffic](c, c.await("/v1/traffic", `"instances":["`+instance+`"],"points":[{`)).Points
	for range 20 {
		c.user().expect("GET /", "", 200)
	}
	c.user().expect("GET /slow?password=x", "", 500)
	for _, of := range []string{"", "app=subject", "instance=" + instance} {
		var requests, failed int
		var slowest float64
		testenv.Eventually(c.t, "all requests are in the history of "+of, func() bool {
			requests, failed, slowest = 0, 0, 0
			for _, p := range parse[traffic](c, c.expect("GET /v1/traffic?"+of+"&after="+after[len(after)-1].Time.Format(time.RFC3339Nano), "", 200)).Points {
				requests, failed, slowest = requests+p.Requests, failed+p.Errors, max(slowest, p.Stages["handler"].P99)
			}
			return requests >= 21 && failed >= 1 && slowest >= 100_000 // a sample may fall between two counts of a request
		})
		if requests != 21 || failed != 1 {
			c.t.Errorf("%q has %d requests and %d errors", of, requests, failed)
		}
	}
	if slow := c.await("/v1/slow?app=subject", `"path":"/slow"`); strings.Contains(slow, "password") {
		c.t.Errorf("a query is listed: %s", slow)
	}
	c.expect("GET /v1/connections?instance=central&limit=5", "", 200, `"parts":[{"instance":"central"`, `"rtt_us"`)
}

func testQueues(c caller) {
	c.expect("POST /v1/queues/reports/hold", `{"at": "entrance"}`, 200, `{"instances":["`+c.instance()+`"],"missed":[]}`)
	c.audited("queue hold", `"target":"reports"`, "at entrance")
	c.user().expect("GET /reports", "", 503)
	contains(c.t, c.await("/v1/queues", `"hold":"entrance"`), `"failures":[]`)
	c.await("/v1/events?kind=queue", `"event":"held","subject":"reports","instance":"`+c.instance()+`","warning":true`)
	c.Run("send", "weft.queues", `{"queue": "forged", "event": "tripped"}`) // with the client token
	c.expect("POST /v1/queues/reports/release", "", 200)
	c.user().expect("GET /reports", "", 200)
	if events := c.await("/v1/events?kind=queue", `"released"`); strings.Contains(events, "forged") {
		c.t.Errorf("a client has made history: %s", events)
	}
	c.expect("POST /v1/queues/reports/resize", `{"parallel": 5, "length": 17, "wait": "3s"}`, 200, `"results":["`)
	c.audited("config set", "app.queues.reports.parallel")
	contains(c.t, c.await("/v1/queues", `"slots":5`), `"length":17,"wait_ns":3000000000`)
}

func testCaches(c caller) {
	c.user().expect("GET /price", "", 200, "cached false")
	c.user().await("/price", "cached true") // a stall may empty the cache, and add misses
	contains(c.t, c.await("/v1/caches", `"name":"prices"`), `"hits":1,"misses":`)
	c.expect("POST /v1/caches/clear", `{"app": "subject"}`, 200, c.instance())
	c.audited("caches clear")
	c.user().expect("GET /price", "", 200, "cached false")
}

func testSessions(c caller) {
	for _, user := range []string{"ann", "ann", "<ben>", "cy"} {
		c.user().expect("GET /login?user="+url.QueryEscape(user), "", 200, "<nil>")
	}
	type page struct{ Sessions []struct{ Handle string } }
	handle := parse[page](c, c.expect("GET /v1/sessions?user=%3Cben%3E", "", 200, `"next":""`)).Sessions[0].Handle
	if later := c.expect("GET /v1/sessions?after="+handle+".subject", "", 200); strings.Contains(later, handle) {
		c.t.Errorf("after %s come %s", handle, later)
	}
	c.expect("POST /v1/sessions/end", `{"handle": "`+handle+`"}`, 200, `{"ended":1}`)
	c.expect("POST /v1/sessions/end", `{"user": "ann"}`, 200, `{"ended":2}`)
	c.audited("sessions end", "user ann")
	c.expect("POST /v1/sessions/end", `{"app": "subject", "all": true}`, 200)
	c.expect("GET /v1/sessions", "", 200, `{"sessions":[],"next":""}`)
}

// follow returns the last answer about a rollout.
func (c caller) follow(answer string) string {
	c.t.Helper()
	for {
		rollout := parse[struct {
			ID     string
			Events []struct{}
			Ended  bool
		}](c, answer)
		if rollout.Ended {
			return answer
		}
		answer = c.expect(fmt.Sprintf("GET /v1/rollouts/%s?events=%d", rollout.ID, len(rollout.Events)), "", 200)
	}
}

func testReleases(c caller) {
	for _, version := range []string{"2", "3"} {
		c.Run("deploy", "--name", "subject", "--env", "VERSION="+version, systemtest.BuildPlain(c.t, subject))
	}
	c.expect("GET /v1/apps/subject/releases", "", 200, `"number":2,"state":"previous"`, `"number":3,"state":"current"`, `"env":["VERSION"]`)

	holder := c.owner()
	c.expect(holder+"/lock", `{"locks": [{"name": "weft.deploy", "key": ["subject"]}], "wait": "1m"}`, 200)
	once := c.with("Idempotency-Key: back")
	once.expect("POST /v1/apps/subject/rollback", "", 409, `"code":"busy"`, "weft.deploy")
	c.expect(holder+"/unlock", `{"all": true}`, 200)

	var begun string
	testenv.Eventually(c.t, "the rollback begins", func() (ok bool) {
		answer, _ := once.try("POST /v1/apps/subject/rollback", "")
		begun, ok = strings.CutPrefix(answer, "202 ")
		return ok
	})
	contains(c.t, c.follow(begun), `"release":2`, `"events":[{"text":`, `"result":`)
	once.expect("POST /v1/apps/subject/rollback", "", 202, `"release":2`, `"ended":true`)
	c.user().expect("GET /", "", 200, "version 2")
	c.await("/v1/apps", `"name":"subject","state":"running","release":2`)
	c.audited("rollback", "release 2")
}

func testInstances(c caller) {
	name := c.instance()
	c.expect("POST /v1/instances/"+name+"/drain", "", 200)
	c.await("/v1/instances", `"drained":true`)
	c.audited("instance drain", name)
	c.await("/v1/events?kind=instance", `"event":"drained"`)
	c.expect("POST /v1/instances/"+name+"/resume", "", 200)
	c.await("/v1/events?kind=instance", `"event":"resumed"`)

	first := c.Running("worker")
	c.expect("POST /v1/processes/restart", `{"instance": "`+name+`", "name": "subject/1"}`, 200, `{"restarted":["subject/1"]}`)
	c.audited("instance restart", "weft restart subject/1")
	second := c.Running("worker", first)
	c.await("/v1/processes", fmt.Sprintf(`"pid":%d,"state":"running"`, second))
	c.await("/v1/instances", fmt.Sprintf(`"pid":%d,"state":"running"`, second))
	must(c.t, syscall.Kill(second, syscall.SIGKILL))
	contains(c.t, c.await("/v1/events?kind=worker", `"event":"failed"`), `"event":"joined"`)
	c.Running("worker", first, second)
}

func testPages(c caller) {
	type record struct{ ID int }
	type page struct {
		Events, Entries []record
		Next            string
	}
	for _, path := range []string{"/v1/events", "/v1/audit"} {
		var ids []int
		for next := ""; len(ids) == 0 || next != ""; {
			p := parse[page](c, c.expect("GET "+path+"?limit=7&after="+next, "", 200))
			for _, r := range slices.Concat(p.Events, p.Entries) {
				ids = append(ids, r.ID)
			}
			next = p.Next
		}
		for i, id := range ids {
			if id != len(ids)-i || len(ids) <= 7 {
				c.t.Fatalf("the pages of %s have the IDs %v", path, ids)
			}
		}
	}
	if failed := c.expect("GET /v1/audit?failed=true", "", 200, "nowhere"); strings.Contains(failed, `"error":""`) {
		c.t.Errorf("the failed actions are %s", failed)
	}
	c.expect("GET /v1/audit?until=2001-01-01T00:00:00Z", "", 200, `{"entries":[],"next":""}`)
}
