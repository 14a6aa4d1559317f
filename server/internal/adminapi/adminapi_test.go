package adminapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/enqueue"
)

// caller is a client of a real API.
type caller struct {
	*Server
	t      *testing.T
	ctx    context.Context
	addr   string
	header http.Header
}

var must = testenv.Check

func serve(t *testing.T, limits enqueue.Limits, maxConnections int) caller {
	t.Parallel()
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	services, err := central.Open(central.Options{Dir: dir, Listen: "127.0.0.1:0", Limits: limits, Logger: log})
	must(t, err)
	t.Cleanup(func() { services.Close() })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	api := Serve(services, listener, Options{MaxConnections: maxConnections, Logger: log})
	t.Cleanup(api.Close)
	token, err := os.ReadFile(filepath.Join(dir, credentials.ClientFile))
	must(t, err)
	return caller{api, t, t.Context(), listener.Addr().String(), http.Header{"Authorization": {"Bearer " + strings.TrimSpace(string(token))}}}
}

func serveDefault(t *testing.T) caller { return serve(t, enqueue.Limits{}, 100) }

func (c caller) with(name, value string) caller {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

// do sends "METHOD PATH" and returns "STATUS BODY", or the error.
func (c caller) do(line, body string) string {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(c.ctx, method, "http://"+c.addr+path, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	request.Header, request.Close = c.header, true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	if !json.Valid(answer) || response.Header.Get("Content-Type") != "application/json" {
		return fmt.Sprintf("not JSON: %s", answer)
	}
	return fmt.Sprintf("%d %s", response.StatusCode, answer)
}

func (c caller) check(answer string, status int, parts ...string) {
	c.t.Helper()
	for _, part := range append(parts, "") {
		if !strings.HasPrefix(answer, fmt.Sprint(status, " ")) || !strings.Contains(answer, part) {
			c.t.Errorf("got %.500s; want %d with %s", answer, status, part)
			return
		}
	}
}

func (c caller) expect(line, body string, status int, parts ...string) {
	c.t.Helper()
	c.check(c.do(line, body), status, parts...)
}

func parse[T any](c caller, answer string, status int) (body T) {
	c.t.Helper()
	c.check(answer, status)
	must(c.t, json.Unmarshal([]byte(answer[4:]), &body))
	return body
}

// open returns "POST /v1/owners/ID".
func (c caller) open(body string) string {
	c.t.Helper()
	return "POST /v1/owners/" + parse[opened](c, c.do("POST /v1/owners", body), 201).Owner
}

func (c caller) beginWait(owner string) <-chan string {
	c.t.Helper()
	answer := make(chan string, 1)
	go func() { answer <- c.do(owner+"/lock", `{"locks": [{"name": "orders"}], "wait": "1m"}`) }()
	c.awaitWaiters(1)
	return answer
}

func (c caller) awaitWaiters(count uint64) {
	c.t.Helper()
	testenv.Eventually(c.t, fmt.Sprint(count, " waiters"), func() bool { return c.services.Stats().Waiters == count })
}

const (
	minute = `{"ttl": "1m"}`
	order  = `{"locks": [{"name": "orders", "key": ["42", null], "mode": "E", "scope": "both"}]}`
)

func TestLifeOfAnOwner(t *testing.T) {
	c := serveDefault(t)
	anna, ben := c.open(`{"ttl": "1m", "label": "anna", "pid": 7}`), c.open(minute)
	first := parse[granted](c, c.do(anna+"/lock", order), 200)
	c.expect(ben+"/lock", order, 409, `"code":"conflict"`, `"own":false`, `"holder":{"name":"orders","key":["42",null],"mode":"E"`,
		`"label":"anna","host":"127.0.0.1","pid":7,"since":"`)
	c.expect(anna+"/lock", `{"locks": [{"name": "orders", "mode": "X"}]}`, 409, `"own":true`)
	c.expect(ben+"/lock", `{"locks": [{"name": "orders", "test": true}]}`, 409)
	c.expect(ben+"/lock", `{"locks": [{"name": "orders", "key": ["*"], "test": true}]}`, 200, `{"token":"0"}`)
	c.expect(ben+"/lock", `{"locks": [{"name": "other", "mode": "R"}]}`, 409, `"not_held"`)
	c.expect("GET /v1/locks?name=orders", "", 200, `"counts":{"owner":1,"transaction":1}`, `"next":""`)
	c.expect(anna+"/renew", "", 200, `{"ttl":"1m0s"}`)

	heir := "POST /v1/owners/" + parse[opened](c, c.do(anna+"/handover", minute), 201).Owner
	c.expect(anna+"/unlock", `{"all": true}`, 200, `{"released":1}`)
	c.expect(ben+"/lock", order, 409)
	c.expect(heir+"/rollback", "{}", 200, `{"released":1}`)
	if second := parse[granted](c, c.do(ben+"/lock", order), 200); second.Token <= first.Token {
		t.Errorf("token %d follows %d", second.Token, first.Token)
	}
	end := strings.Replace(ben, "POST", "DELETE", 1)
	c.expect(end, "", 200)
	c.expect(end, "", 404, `"owner_ended"`)
	c.expect(ben+"/renew", "", 404)
	c.expect("GET /v1/locks", "", 200, `{"locks":[],"next":""}`)
	c.expect("GET /v1/stats", "", 200, `"locks":0`, `"grants":3`)
}

func TestAnHeirGetsAHigherTokenAndHearsOfItsLosses(t *testing.T) {
	c := serveDefault(t)
	anna := c.open(minute)
	c.expect(anna+"/lock", order, 200)
	latest := parse[granted](c, c.do(anna+"/lock", order), 200)
	heir := parse[handedOver](c, c.do(anna+"/handover", minute), 201)
	if heir.Token <= latest.Token {
		t.Errorf("token %d follows %d", heir.Token, latest.Token)
	}
	_, err := c.services.Remove(protocol.Filter{Key: protocol.NewKey("orders")}, "the test")
	must(t, err)
	for _, owner := range []string{anna, "POST /v1/owners/" + heir.Owner} {
		c.expect(owner+"/renew", "", 200, fmt.Sprintf(`"lost":[{"serial":1,"name":"orders","key":["42",null],"mode":"E","token":"%d"}]`, heir.Token))
	}
}

func TestWaiting(t *testing.T) {
	c := serveDefault(t)
	anna, ben := c.open(minute), c.open(minute)
	c.expect(anna+"/lock", order, 200)
	c.expect(ben+"/lock", `{"locks": [{"name": "orders"}], "wait": "20ms"}`, 409, `"holder"`)

	leaving := c
	var leave context.CancelFunc
	leaving.ctx, leave = context.WithCancel(c.ctx)
	leaving.beginWait(ben)
	leave()
	c.awaitWaiters(0)

	c.expect(ben+"/lock", `{"locks": [{"name": "other"}]}`, 200)
	answer := c.beginWait(ben)
	c.expect("GET /v1/waiters?name=orders", "", 200, `"waiting":true`)
	c.expect(anna+"/lock", `{"locks": [{"name": "other"}], "wait": "1m"}`, 409, `"deadlock"`)
	c.expect(anna+"/unlock", order, 200, `{"released":1}`)
	c.check(<-answer, 200, `"token"`)

	answer = c.beginWait(anna)
	c.Close()
	c.check(<-answer, 503, "send the request again")
}

func TestRepeatedRequestsCountOnce(t *testing.T) {
	c := serveDefault(t)
	twice := func(line, body string) string {
		t.Helper()
		keyed := c.with("Idempotency-Key", line)
		first, second := keyed.do(line, body), keyed.do(line, body)
		if first != second || first[0] != '2' {
			t.Errorf("%s: %s, then %s", line, first, second)
		}
		return first
	}
	owner := "POST /v1/owners/" + parse[opened](c, twice("POST /v1/owners", minute), 201).Owner
	twice(owner+"/lock", order)
	c.expect(owner+"/lock", order, 200)
	twice(owner+"/unlock", order)
	c.expect("GET /v1/locks", "", 200, `"counts":{"owner":1,"transaction":1}`)
	twice(owner+"/handover", minute)
	twice(owner+"/rollback", "")
	twice(owner+"/renew", "")
	c.with("Idempotency-Key", owner+"/lock").expect(owner+"/lock", `{"locks": [{"name": "other"}]}`, 422, `"key_reused"`)
	c.with("Idempotency-Key", strings.Repeat("k", maxKeyBytes+1)).expect(owner+"/renew", "", 400, "Idempotency-Key")
}

func TestPagesCoverEveryLockOnce(t *testing.T) {
	c := serveDefault(t)
	owner := c.open(minute)
	for _, name := range []string{"a", "b", "c"} {
		var locks []string
		for i := range 700 {
			locks = append(locks, fmt.Sprintf(`{"name": %q, "key": ["%d"]}`, name, i))
		}
		c.expect(owner+"/lock", `{"locks": [`+strings.Join(locks, ",")+`]}`, 200)
	}
	for query, want := range map[string][2]int{"": {2100, 1000}, "name=b&limit=64": {700, 64}, "name=b&key=7": {1, 1}, "mode=S": {0, 0}} {
		seen, rows := map[string]bool{}, 0
		for next, first := "", true; first || next != ""; first = false {
			got := parse[page](c, c.do("GET /v1/locks?"+query+"&after="+next, ""), 200)
			if next = got.Next; len(got.Locks) > want[1] || next != "" && len(got.Locks) < want[1] {
				t.Errorf("%s: a page of %d", query, len(got.Locks))
			}
			for _, row := range got.Locks {
				seen[row.Name+*row.Key[0]] = true
				rows++
			}
		}
		if len(seen) != want[0] || rows != want[0] {
			t.Errorf("%s: %d rows, %d different", query, rows, len(seen))
		}
	}
}

func TestEveryPathWantsAToken(t *testing.T) {
	c := serveDefault(t)
	owner, good := c.open(minute), c.header.Get("Authorization")
	for _, line := range []string{"POST /v1/owners", owner + "/lock", owner + "/renew", "GET /v1/locks", "GET /v1/stats", "GET /elsewhere"} {
		for _, header := range []string{"", "Bearer", "Bearer hunter2", strings.Replace(good, "Bearer", "Basic", 1), strings.Replace(good, "client", "admin", 1)} {
			c.with("Authorization", header).expect(line, "", 401, `"unauthorized"`, "client.token")
		}
	}
}

func TestMistakesAreNamedAndChangeNothing(t *testing.T) {
	c := serveDefault(t)
	owner := c.open(minute)
	locks := func(fields string) string { return `{"locks": [{"name": "fine"}, {` + fields + `}]}` }
	for body, want := range map[string]string{
		``:                                       "names no lock",
		`{"locks": [`:                            "unexpected EOF",
		`[]`:                                     "the body has a JSON array where an object belongs",
		order + order:                            "goes on after",
		`{"lock": []}`:                           `unknown field \"lock\"`,
		`{"locks": [{"name": "a"}], "wait": 2}`:  "wait has a JSON number where a string belongs",
		`{"locks": [{"name": "a"}], "wait": ""}`: "with its unit",
		`{"locks": [{"name": "a"}], "wait": "25h"}`: "at most 24h",
		locks(``):                                            "needs a name",
		locks(`"name": "a", "key": [42]`):                    "locks.key has a JSON number where a string belongs",
		locks(`"name": "a", "key": "42"`):                    "where an array belongs",
		locks(`"name": "a", "mode": "W"`):                    "locks[1]: unknown lock mode",
		locks(`"name": "a", "scope": "all"`):                 "use owner, transaction or both",
		locks(`"name": "caf` + "\xe9" + `"`):                 "not valid UTF-8",
		locks(`"name": "\ud83d"`):                            "not valid UTF-8",
		locks(`"name": "` + strings.Repeat("a", 1024) + `"`): `"limit":"key_bytes"`,
		`{"locks": [` + strings.Repeat(`{"name": "a"},`, 1024) + `{"name": "a"}]}`: `"limit":"locks_per_request"`,
	} {
		c.expect(owner+"/lock", body, 400, want)
	}
	c.expect(owner+"/lock", strings.Repeat(" ", maxBodyBytes+1), 413, `"limit":"body_bytes"`)
	c.expect(owner+"/lock?wait=2s", order, 400, "takes no query")
	c.expect(owner+"/unlock", `{}`, 400, "either")
	c.expect(owner+"/unlock", `{"all": true, "locks": [{"name": "a"}]}`, 400, "either")
	c.expect(owner+"/renew", minute, 400, "unknown field")
	c.expect("POST /v1/owners", `{"ttl": "0s"}`, 400, "a lease lasts from")
	c.expect("POST /v1/owners", `{"label": "`+strings.Repeat("a", 300)+`"}`, 400, "label_bytes")
	c.expect("POST /v1/owners/nobody/lock", order, 404, `"owner_ended"`)
	c.expect("GET /v1/owners", "", 405, "takes POST")
	c.expect("GET /v2/locks", "", 404, `"no_such_path"`)
	for _, query := range []string{"colour=a", "name=", "key=1", "name=a&name=b", "limit=0", "mode=W", "owner=me", "after=!", "name=%zz"} {
		c.expect("GET /v1/locks?"+query, "", 400, `"invalid"`)
	}
	c.expect("GET /v1/stats", "", 200, `"locks":0`, `"leases":1`)
	c.expect(owner+"/lock", locks(`"name": "\ud83d\ude00 \\ud83d"`), 200)
}

func TestLimitsAreNamed(t *testing.T) {
	c := serve(t, enqueue.Limits{Locks: 1}, 4)
	c.expect(c.open(`{"ttl": "1m", "label": "hoarder"}`)+"/lock", order, 200)
	c.expect(c.open(minute)+"/lock", `{"locks": [{"name": "other"}]}`, 429, `"limit":"locks"`, `"label":"hoarder"`)

	var idle []net.Conn
	for range 4 {
		conn, err := net.Dial("tcp", c.addr)
		must(t, err)
		idle = append(idle, conn)
	}
	c.expect("GET /v1/locks", "", 429, `"limit":"connections"`)
	for _, conn := range idle {
		conn.Close()
	}
	testenv.Eventually(t, "room for a connection", func() bool { return strings.HasPrefix(c.do("GET /v1/locks", ""), "200 ") })
}

func FuzzRequest(f *testing.F) {
	f.Add(order, "name=a&key=1&after=AA")
	f.Add(`{"locks": [{"name": "\ud83d\ude00\\"}]}`, "limit=5&mode=E")
	f.Fuzz(func(t *testing.T, text, query string) {
		if filter, err := parseFilter(query); err == nil && filter.Limit < 1 {
			t.Errorf("a page of %d rows", filter.Limit)
		}
		body, err := decode[struct{ Locks []lock }]([]byte(text))
		locks, locksErr := parseLocks(body.Locks)
		if err != nil || locksErr != nil {
			return
		}
		spelt := strings.Contains(text, "\ufffd") || strings.Contains(strings.ToLower(text), `\ufffd`)
		for i, l := range locks {
			if name := l.Key.Name(); name != body.Locks[i].Name || strings.Contains(name, "\ufffd") && !spelt {
				t.Errorf("the name became %q", name)
			}
		}
	})
}
