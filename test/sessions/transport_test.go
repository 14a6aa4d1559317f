package sessions

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/pires/go-proxyproto"
	"github.com/pires/go-proxyproto/tlvparse"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestCookieIsSecureBehindTLS(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Config: "[[http.listeners]]\naddress = '127.0.0.1:0'\nproxy_from = ['127.0.0.1']"})
	ssl := func(client byte) []proxyproto.TLV {
		return []proxyproto.TLV{{Type: proxyproto.PP2_TYPE_SSL, Value: []byte{client, 0, 0, 0, 0}}}
	}
	for _, c := range []struct {
		tlvs   []proxyproto.TLV
		fields string
		secure bool
	}{
		{nil, "", false},
		{ssl(0), "", false},
		{ssl(tlvparse.PP2_BITFIELD_CLIENT_SSL), "", true},
		{nil, "Forwarded: proto=http\r\n", false},
		{nil, "Forwarded: for=192.0.2.7;Proto=https\r\n", true},
		{nil, "Forwarded: proto=\"https\"\r\n", true},
	} {
		conn := testenv.Must(net.Dial("tcp", s.Addr))
		must(t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
		header := proxyproto.HeaderProxyFromAddrs(2, conn.LocalAddr(), conn.RemoteAddr())
		must(t, header.SetTLVs(c.tlvs))
		testenv.Must(header.WriteTo(conn))
		testenv.Must(io.WriteString(conn, "GET /set?note=1 HTTP/1.1\r\nHost: shop\r\n"+c.fields+"\r\n"))
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		if cookies := response.Cookies(); len(cookies) != 1 || cookies[0].Secure != c.secure {
			t.Errorf("with %v and %q the cookies are %v", c.tlvs, c.fields, cookies)
		}
		response.Body.Close()
		conn.Close()
	}
}

func TestWebSocketSharesTheSession(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Config: "app.workers = 2"})
	conn, response, err := websocket.Dial(t.Context(), s.URL+"/socket", nil) //nolint:bodyclose // Dial closes it
	must(t, err)
	defer conn.CloseNow() //nolint:errcheck // the test is over
	say := func(text, want string) {
		t.Helper()
		must(t, conn.Write(t.Context(), websocket.MessageText, []byte(text)))
		_, answer, err := conn.Read(t.Context())
		must(t, err)
		contains(t, string(answer), want)
	}
	b := &browser{url: s.URL, cookie: "weft_subject=" + response.Cookies()[0].Value}
	say("a", "<nil>")
	b.expect(t, "/get", "", 200, "a")
	b.expect(t, "/set", "note=b", 200, "")
	say("c", "<nil>")
	b.expect(t, "/get", "", 200, "bc")
	b.expect(t, "/logout", "", 200, "")
	say("d", "the session has ended")
	if left := listed(s); len(left) != 0 {
		t.Errorf("after the logout there is %v", left)
	}
}
