package http_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/test/http/pattern"
)

// varying is what differs between two runs of one server: client ports, clocks and stopwatches.
var varying = regexp.MustCompile(`127\.0\.0\.1:\d+|\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT|dur=[\d.]+|"timestamp":\s*\d+`)

// converse sends requests and describes every reply, and whether the connection stayed usable.
func (s site) converse(requests ...string) string {
	c := dial(s.t, s.addr)
	defer c.Close()
	return c.pipeline(requests...) + c.pipeline(get("/bin/status/204", "Connection: close"))
}

func (c *client) pipeline(requests ...string) string {
	text := strings.Join(requests, "")
	// A server that closes early may fail this write, and the replies show that.
	go func() { _, _ = io.WriteString(c, text) }()
	var transcript strings.Builder
	for len(requests) > 0 {
		method, _, _ := strings.Cut(strings.TrimSpace(requests[0]), " ")
		r, err := c.tryReply(method)
		if err != nil {
			c.Close()
			c.reader.Reset(c)
			// How much of a cut reply had left is a matter of buffer sizes.
			return transcript.String() + "cut"
		}
		// Under the race detector a regular expression takes seconds for a megabyte.
		if r.body = varying.ReplaceAllString(pattern.Abridge(r.body), "_"); len(r.body) > 4000 {
			sum, _ := pattern.Sum(strings.NewReader(r.body))
			r.body = fmt.Sprint(sum)
		}
		fmt.Fprintf(&transcript, "%+v\n", r)
		if r.status >= http.StatusOK {
			requests = requests[1:]
		}
	}
	return transcript.String()
}

type failer interface {
	Helper()
	Errorf(format string, args ...any)
}

func same(t failer, what, weft, netHTTP string) {
	t.Helper()
	if weft, netHTTP = varying.ReplaceAllString(weft, "_"), varying.ReplaceAllString(netHTTP, "_"); weft != netHTTP {
		t.Errorf("%.300q\nunder Weft:\n%s\nunder net/http:\n%s", what, weft, netHTTP)
	}
}

func chunked(pieces ...string) (body string) {
	for _, piece := range pieces {
		body += fmt.Sprintf("%x\r\n%s\r\n", len(piece), piece)
	}
	return body + "0\r\n"
}

func testHTTPBinAnswersAsUnderNetHTTP(t *testing.T, tw twins) {
	weft, netHTTP := tw.weft, tw.netHTTP
	var requests []string
	for path := range strings.FieldsSeq(`
		/ /get?a=1&a=2&b=%20+x /anything/a%2Fb/c?q /base64/SGVsbG8= /base64/encode/text /basic-auth/u/p /bearer
		/bytes/0 /bytes/2048?seed=1 /bytes/2049?seed=1 /bytes/100000?seed=2 /cache/60 /cookies /cookies/set?a=1
		/cookies/delete?a /deflate /gzip /brotli /delay/0.01 /deny /drip?duration=0.02&numbytes=4&delay=0
		/dump/request /encoding/utf8 /etag/abc /forms/post /headers /hidden-basic-auth/u/p /html /image/png /image/jpeg
		/image/svg /image/webp /ip /json /links/5/1 /range/1000 /redirect/2 /redirect-to?url=/bin/get&status_code=307
		/absolute-redirect/1 /relative-redirect/1 /response-headers?X-A=1&X-A=2&Content-Type=text/x /robots.txt
		/sse?count=3&duration=10ms /status/200 /status/204 /status/205 /status/304 /status/418 /status/599 /status/103
		/stream/5 /stream-bytes/70000?seed=3&chunk_size=999 /trailers?X-T=1 /user-agent /xml /missing`) {
		fields := []string{"User-Agent: probe/1", "Accept-Encoding: gzip", "Cookie: a=1; b=2"}
		requests = append(requests, get("/bin"+path, fields...), request(http.MethodHead, "/bin"+path, fields...))
	}
	form := "--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"f.txt\"\r\n\r\n" + pattern.String(300_000) + "\r\n--b--\r\n"
	requests = append(requests,
		get("/bin/basic-auth/u/p", "Authorization: Basic dTpw"),
		get("/bin/bearer", "Authorization: Bearer token"),
		get("/bin/cache", "If-None-Match: x"),
		get("/bin/etag/abc", `If-None-Match: "abc"`),
		get("/bin/range/1000", "Range: bytes=10-19"),
		get("/bin/range/1000", "Range: bytes=2000-"),
		get("/bin/post"),
		request(http.MethodOptions, "/bin/get", "Origin: http://other", "Access-Control-Request-Method: PUT"),
		request(http.MethodDelete, "/bin/delete"),
		post("/bin/post", 7, "Content-Type: application/json")+`{"a":1}`,
		post("/bin/post", 7, "Content-Type: application/x-www-form-urlencoded")+"a=1&b=2",
		post("/bin/post", len(form), "Content-Type: multipart/form-data; boundary=b")+form,
		post("/bin/upload", 3<<20)+pattern.String(3<<20),
		post("/bin/post", 5, "Expect: 100-continue", "Content-Type: text/plain")+"hello",
		request(http.MethodPut, "/bin/put", "Transfer-Encoding: chunked", "Content-Type: text/plain")+chunked("a", "bc")+"\r\n",
		"GET /bin/get HTTP/1.0\r\n\r\n",
		"GET /bin/stream/2 HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
		"GET /bin/json HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
	)
	for _, r := range requests {
		got := weft.converse(r)
		contains(t, got, "status:")
		same(t, r, got, netHTTP.converse(r))
	}
}

func testHandlersSeeTheSameRequest(t *testing.T, tw twins) {
	weft, netHTTP := tw.weft, tw.netHTTP
	for _, requests := range [][]string{
		{get("/fields")},
		{get("/fields/a%2Fb//../%41?x=%zz&y#z")},
		{get("/fields/é?")},
		{get("http://user@other:81/fields?q")},
		{request(http.MethodConnect, "other:443")},
		{request(http.MethodOptions, "*")},
		{request("PURGE", "/fields")},
		{get("/fields", "x-lower: a", "X-LOWER:b", "Empty:", "Padded: \t v \t", "Bytes: \xff\xfe", "Pragma: no-cache", "under_score: 1")},
		{get("/fields", "Cookie: "+pattern.String(64<<10))},
		{get("/fields", "Big: "+pattern.String(900<<10))},
		{get("/fields", slices.Repeat([]string{"Many: values"}, 2000)...)},
		{get("/fields", "Connection: Upgrade, Close")},
		{"GET /fields HTTP/1.1\nHost: bare\n\n"},
		{"GET /fields HTTP/1.0\r\n\r\n"},
		{"GET /fields HTTP/1.2\r\nHost:\r\n\r\n"},
		{post("/fields", 0)},
		{post("/fields", 3, "Content-Length: 3") + "abc"},
		{post("/fields", 3) + "abc", "\r\n" + get("/fields")},
		{post("/fields", 2<<20) + pattern.String(2<<20), get("/fields/2"), post("/fields/3", 1) + "x", get("/fields/4")},
		{request("POST", "/fields", "Transfer-Encoding: Chunked") + "3;name=value\r\nabc\r\n000\r\n\r\n"},
		{request("POST", "/fields", "Transfer-Encoding: chunked", "Trailer: sum, Absent") + chunked("abc", pattern.String(400_000)) + "Sum: 1\r\nExtra: 2\r\n\r\n"},
		{request("POST", "/fields", "Transfer-Encoding: chunked") + chunked() + "Unannounced: 1\r\n\r\n"},
		slices.Repeat([]string{get("/fields"), request(http.MethodHead, "/fields")}, 200),
	} {
		got := weft.converse(requests...)
		contains(t, got, "status:200")
		same(t, requests[0], got, netHTTP.converse(requests...))
	}
}

func testRandomHandlersAnswerAsUnderNetHTTP(t *testing.T, tw twins) {
	weft, netHTTP := tw.weft, tw.netHTTP
	steps := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{
		"header X-A=1", "header X-A=2", "header Bad Name=1", "header X-Split=a\r\nInjected: b", "header Content-Type=text/x",
		"header Content-Length=5", "header Content-Length=5000", "header Content-Encoding=br", "header Connection=close",
		"header Date=then", "header Trailer=X-Sum", "header X-Sum=7", "header Trailer:X-Late=8",
		"suppress Date", "suppress Content-Type", "suppress Content-Length",
		"status 200", "status 103", "status 204", "status 304", "status 404", "status 777",
		"text <html>", "text hello", "write 0", "write 5", "write 2048", "write 2049", "write 5000", "write 300000",
		"copy 100", "copy 5000", "flush", "read 3", "read-all", "panic", "abort", "goexit",
	}), 0, 7, rapid.ID)
	endings := []string{"\r\n", "Content-Length: 5\r\n\r\nhello", "Connection: keep-alive\r\n\r\n", "Connection: close\r\n\r\n"}
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			method := rapid.SampledFrom([]string{"GET", "POST", "POST", "HEAD"}).Draw(t, "method")
			version := rapid.SampledFrom([]string{"1.1", "1.1", "1.1", "1.0"}).Draw(t, "version")
			// Unlike net/http, Weft never sends two lengths, lets io.Copy exceed the
			// declared one, or sends a 1xx to an HTTP/1.0 client.
			lengths := 0
			plan := slices.DeleteFunc(steps.Draw(t, "steps"), func(step string) bool {
				if strings.HasPrefix(step, "header Content-Length") {
					lengths++
					return lengths > 1
				}
				return strings.HasPrefix(step, "copy") && lengths > 0 || step == "status 103" && version == "1.0"
			})
			rest := rapid.SampledFrom(endings).Draw(t, "rest")
			// If net/http closes with a long body unread, the reset can destroy its reply.
			if version == "1.1" && !slices.Contains(plan, "header Connection=close") && rapid.IntRange(0, 4).Draw(t, "long body") == 0 {
				rest = "Content-Length: 100000\r\n\r\n" + pattern.String(100_000)
			}
			target, id := script(plan...)
			text := fmt.Sprintf("%s %s HTTP/%s\r\nHost: probe\r\n%s", method, target, version, rest)
			got, want := weft.converse(text), netHTTP.converse(text)
			if slices.ContainsFunc(plan, func(step string) bool { return step == "panic" || step == "abort" || step == "goexit" }) {
				// What leaves before the connection closes is a matter of buffer sizes.
				got, want = got[len(got)-len("cut"):], want[len(want)-len("cut"):]
			}
			same(t, fmt.Sprint(method, version, plan), got+"\n"+weft.notes(id), want+"\n"+netHTTP.notes(id))
		}
	})
}

func testWebSocketEchoesAsUnderNetHTTP(t *testing.T, tw twins) {
	tw.onBoth(t, echoWebSockets)
}

func echoWebSockets(t *testing.T, s site) {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	for path, largest := range map[string]int{"/ws": 3 << 20, "/bin/websocket/echo": 50_000} {
		//nolint:bodyclose // the library owns the body
		conn, _, err := websocket.Dial(ctx, "ws://"+s.addr+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		conn.SetReadLimit(-1)
		for _, size := range []int{1, 125, 126, 40_000, largest} {
			for _, kind := range []websocket.MessageType{websocket.MessageText, websocket.MessageBinary} {
				if err := conn.Write(ctx, kind, []byte(pattern.String(size))); err != nil {
					t.Fatal(err)
				}
				gotKind, got, err := conn.Read(ctx)
				if err != nil || gotKind != kind || string(got) != pattern.String(size) {
					t.Fatalf("%s: a %v of %d bytes came back as a %v of %d, with error %v", path, kind, size, gotKind, len(got), err)
				}
			}
		}
		equal(t, conn.Close(websocket.StatusNormalClosure, "done"), nil)
	}
}
