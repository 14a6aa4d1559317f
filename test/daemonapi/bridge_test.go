package daemonapi

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol/pcp"
)

type browser struct {
	rig
	conn *websocket.Conn
}

func (r rig) handshake(target, origin string, subprotocols ...string) (browser, int) {
	r.t.Helper()
	options := websocket.DialOptions{Subprotocols: subprotocols, HTTPHeader: http.Header{"Origin": {origin}}}
	conn, response, err := websocket.Dial(r.ctx, r.URL+target, &options) //nolint:bodyclose // Dial closes it
	if response == nil {
		r.t.Fatal(err)
	} else if err == nil {
		conn.SetReadLimit(-1)
		r.t.Cleanup(func() { _ = conn.CloseNow() })
	}
	return browser{r, conn}, response.StatusCode
}

func (r rig) open(target string) browser {
	r.t.Helper()
	b, status := r.handshake(target, r.URL, "other", pcp.Subprotocol)
	if b.conn == nil || b.conn.Subprotocol() != pcp.Subprotocol {
		r.t.Fatalf("%s: status %d", target, status)
	}
	return b
}

func (b browser) write(kind websocket.MessageType, text []byte) browser {
	b.t.Helper()
	must(b.t, b.conn.Write(b.ctx, kind, text))
	return b
}

func (b browser) send(name, value string) browser {
	b.t.Helper()
	return b.write(websocket.MessageText, testenv.Must(pcp.Message{}.With(name, value).Marshal()))
}

func (b browser) next() pcp.Message {
	b.t.Helper()
	_, text, err := b.conn.Read(b.ctx)
	must(b.t, err)
	return testenv.Must(pcp.Parse(text))
}

func (b browser) wantClose(code websocket.StatusCode, reason string) {
	b.t.Helper()
	var err error
	for err == nil {
		_, _, err = b.conn.Read(b.ctx)
	}
	if websocket.CloseStatus(err) != code || !strings.Contains(err.Error(), reason) || strings.Contains(err.Error(), "secret") {
		b.t.Errorf("got %v; want %v with %q", err, code, reason)
	}
}

func TestBridge(t *testing.T) {
	r := up(t, "")
	id := r.start()
	for _, c := range []struct {
		target, origin, subprotocol string
		status                      int
	}{
		{"/ann?subscribe=a", "https://friend.example", pcp.Subprotocol, 101},
		{"/ann?subscribe=a", "http://friend.example", pcp.Subprotocol, 403},
		{"/ann?subscribe=a", "null", pcp.Subprotocol, 403},
		{"/ann?subscribe=a", r.URL, "chat", 400},
		{"/?subscribe=a", r.URL, pcp.Subprotocol, 403},
		{"/ann?daemon=echo/nobody", r.URL, pcp.Subprotocol, 404},
		{"/ann?subscribe=a%20b", r.URL, pcp.Subprotocol, 404},
		{"/ann?publish=a&ask", r.URL, pcp.Subprotocol, 500},
	} {
		if _, status := r.handshake(c.target, c.origin, c.subprotocol); status != c.status {
			t.Errorf("%+v: got %d", c, status)
		}
	}

	asker := r.open("/ann?ask&daemon=" + id)
	for n := range 20 {
		asker.send("n", fmt.Sprint(n))
	}
	for n := range 20 {
		if reply := asker.next(); reply.Get("n") != fmt.Sprint(n) || reply.Get("from") != "acme/ann" {
			t.Fatalf("reply %d is %+v", n, reply)
		}
	}
	r.open("/bob?daemon="+id).send("n", "plain")
	r.await(id, "has heard of bob", func(d client.DaemonDetails) bool { return d.Saved.Get("from") == "acme/bob" })

	room, err := r.admin.Subscribe(r.ctx, "room")
	must(t, err)
	listener := r.open("/bob?subscribe=room")
	speaker := r.open("/ann?subscribe=room&publish=room").send("say", "hello")
	if m, err := room.Next(r.ctx); err != nil || m.User != "ann" || listener.next().Get("say") != "hello" || speaker.next().Get("say") != "hello" {
		t.Errorf("the topic has %+v, %v", m, err)
	}
	speaker.write(websocket.MessageText, []byte("pcp-action:"+strings.Repeat("é", 200)+"\n")).wantClose(websocket.StatusInvalidFramePayloadData, "pcp-action is")
	testenv.Must(r.admin.Send(r.ctx, client.ToTopic("room"), []byte("\xff")))
	if m := listener.next(); !m.Binary || string(m.Body) != "\xff" {
		t.Errorf("raw data arrives as %+v", m)
	}
	listener.send("say", "no").wantClose(websocket.StatusPolicyViolation, "takes no messages")
	r.open("/ann?publish=a").write(websocket.MessageBinary, nil).wantClose(websocket.StatusUnsupportedData, "text frames")
	r.open("/ann?publish=a").send("a", strings.Repeat("x", 1000)).wantClose(websocket.StatusMessageTooBig, "")
	r.open("/ann?ask&daemon="+id).send("fail", "secret").wantClose(websocket.StatusInternalError, "has failed")
	r.Run("daemon", "stop", id)
	asker.send("n", "late").wantClose(websocket.StatusPolicyViolation, "has stopped")

	slow, fast := r.open("/ann?subscribe=flood"), r.open("/bob?subscribe=flood")
	for range 24 { // more than the backlog and the kernel's buffers hold
		testenv.Must(r.admin.Send(r.ctx, client.ToTopic("flood"), []byte(strings.Repeat("x", 1<<20))))
		fast.next()
	}
	slow.wantClose(websocket.StatusTryAgainLater, "too slowly")

	restart := systemtest.Start(t, r.Command("restart", "subject"))
	fast.wantClose(websocket.StatusGoingAway, "going away")
	if restart.Wait() != 0 {
		t.Error(restart.Output())
	}
	r.open("/ann?subscribe=flood")
}

func TestApplicationWithoutABridgeLinksNoWebSockets(t *testing.T) {
	t.Parallel()
	for program, want := range map[string]bool{subject: true, "examples/hello": false} {
		binary := testenv.Must(os.ReadFile(systemtest.BuildPlain(t, program)))
		if linked := bytes.Contains(binary, []byte("coder/websocket.(*Conn)")); linked != want {
			t.Errorf("%s links WebSockets: %v", program, linked)
		}
	}
}
