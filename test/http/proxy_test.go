package http_test

import (
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/pires/go-proxyproto"

	"github.com/weft/weft/test/http/pattern"
)

const behindProxy = `
[[http.listeners]]
address = "127.0.0.1:0"
proxy_from = ["127.0.0.1"]
`

func proxyHeader(t *testing.T, version byte, command proxyproto.ProtocolVersionAndCommand, tlv string) string {
	t.Helper()
	header := proxyproto.HeaderProxyFromAddrs(version,
		&net.TCPAddr{IP: net.ParseIP("192.0.2.7"), Port: 4711}, &net.TCPAddr{IP: net.ParseIP("192.0.2.1"), Port: 443})
	header.Command = command
	if tlv != "" {
		equal(t, header.SetTLVs([]proxyproto.TLV{{Type: 0x02, Value: []byte("name")}, {Type: 0xe0, Value: []byte(tlv)}}), nil)
	}
	raw, err := header.Format()
	equal(t, err, nil)
	return string(raw)
}

func TestProxyHeaderGivesTheClientsAddressHoweverItArrives(t *testing.T) {
	t.Parallel()
	s := up(t, behindProxy)
	const addresses = "192.0.2.7:4711 > 192.0.2.1:443"
	for header, want := range map[string]string{
		proxyHeader(t, 1, proxyproto.PROXY, ""):                  addresses + " ",
		proxyHeader(t, 2, proxyproto.PROXY, ""):                  addresses + " ",
		proxyHeader(t, 2, proxyproto.PROXY, pattern.String(300)): addresses + " " + pattern.String(300),
		"PROXY TCP6 2001:db8::7 2001:db8::1 4711 443\r\n":        "[2001:db8::7]:4711 > [2001:db8::1]:443 ",
	} {
		c := s.send(header + get("/peer") + get("/peer"))
		equal(t, c.expect(http.StatusOK).body, want)
		equal(t, c.expect(http.StatusOK).body, want)

		c = s.send("")
		for i := range len(header) {
			c.send(header[i : i+1])
			// The ICM has one loop, so by this answer it has read the byte.
			s.send(header + get("/_weft/live", "Connection: close")).expect(http.StatusOK)
		}
		equal(t, c.send(get("/peer")).expect(http.StatusOK).body, want)
	}
	readExactly(t, s.send(proxyHeader(t, 2, proxyproto.PROXY, "")+get(doing("hijack"))).reader, addresses+"\n")

	for _, own := range []string{proxyHeader(t, 2, proxyproto.LOCAL, ""), "PROXY UNKNOWN\r\n"} {
		c := s.send(own + get("/_weft/ready") + get("/peer"))
		c.expect(http.StatusOK)
		equal(t, c.expect(http.StatusOK).body, fmt.Sprintf("%v > %v ", c.LocalAddr(), c.RemoteAddr()))
	}
}

func TestOnlyConfiguredAddressesSpeakProxy(t *testing.T) {
	t.Parallel()
	s := upPlain(t, behindProxy)
	s.send(get("/peer")).expectRefusal(http.StatusBadRequest, "must begin with a PROXY header")
	s.send("PROXY TCP4 nonsense\r\n"+get("/peer")).expectRefusal(http.StatusBadRequest, "proxy")

	outsider := func(text string) *client {
		conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).Dial("tcp", s.addr)
		equal(t, err, nil)
		return newClient(t, conn).send(text)
	}
	contains(t, outsider(get("/peer")).expect(http.StatusOK).body, "127.0.0.2:")
	for version := range byte(2) {
		outsider(proxyHeader(t, version+1, proxyproto.PROXY, "") + get("/peer")).expect(http.StatusBadRequest)
	}
}
