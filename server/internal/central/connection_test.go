package central_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/credentials"
)

// raw is a connection that speaks frames without the client.
type raw struct {
	net.Conn
	tb     testing.TB
	reader *protocol.Reader
}

func (s *system) connect() *raw {
	conn := testenv.Must(net.Dial("tcp", s.Addr()))
	s.tb.Cleanup(func() { conn.Close() })
	check(s.tb, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	return &raw{conn, s.tb, protocol.NewReader(conn)}
}

func (s *system) greeted() *raw {
	r := s.connect()
	check(s.tb, protocol.Greet(r.reader, r, testenv.Must(credentials.Load(s.options.Dir)).Client, protocol.Nonce{}))
	return r
}

func (r *raw) send(frames []byte) (reply protocol.Reply) {
	r.tb.Helper()
	testenv.Must(r.Write(frames))
	check(r.tb, reply.Decode(testenv.Must(r.reader.Read())))
	return reply
}

func (r *raw) ask(request protocol.Request) protocol.Reply { return r.send(request.Append(nil)) }

func TestAMalformedFrameCostsOnlyItsConnection(t *testing.T) {
	s, ctx := start(t), patient(t)
	lock := testenv.Must(s.dial().Lock(ctx, order))
	frame := func(kind protocol.Type, flags protocol.Flags, stream uint32, payload string) []byte {
		return protocol.AppendFrame(nil, protocol.Header{Type: kind, Flags: flags, Stream: stream}, []byte(payload))
	}
	for cause, malformed := range map[string][]byte{
		"exceeds the limit of 4194304": {0xff, 0xff, 0xff, 0xff, 0x40, 0, 0, 0, 0, 0},
		"unknown frame type":           frame(protocol.TypeDone, 0, 1, "\x01"),
		"unknown frame flags":          frame(protocol.TypeRenew, 1, 1, "\x01"),
		"ends inside a field":          frame(protocol.TypeLock, 0, 1, "\x01\x01\x01\x09ab"),
		"stream 65536":                 frame(protocol.TypeRenew, 0, 1<<16, "\x01"),
		"corrupt":                      frame(protocol.TypeLock, protocol.FlagCompressed, 1, "\x40\xff"),
		"1073741824 bytes":             frame(protocol.TypeLock, protocol.FlagCompressed, 1, "\x80\x80\x80\x80\x04"),
	} {
		r := s.greeted()
		if reply := r.send(malformed); reply.Type != protocol.TypeFatal || !strings.Contains(reply.Err.Error(), cause) {
			t.Errorf("want %q, got %+v", cause, reply)
		}
		if _, err := r.reader.Read(); err == nil {
			t.Errorf("%s: the connection stays open", cause)
		}
	}
	refused(t, s.connect().send([]byte("GET / HTTP/1.1\r\n\r\n")).Err, client.ErrInvalid)
	check(t, lock.Unlock(ctx))
}

func TestARequestThatMakesNoSenseIsRefused(t *testing.T) {
	r := start(t).greeted()
	lock := func(seq uint64, locks ...protocol.Lock) protocol.Reply {
		return r.ask(protocol.Request{Type: protocol.TypeLock, Stream: 1, Seq: seq, Locks: locks})
	}
	refused(t, lock(1, order).Err, client.ErrInvalid)
	refused(t, r.ask(protocol.Request{Type: protocol.TypeResumeLease}).Err, client.ErrLeaseEnded)
	refused(t, r.ask(protocol.Request{Type: protocol.TypeOpenLease}).Err, client.ErrInvalid)
	r.ask(protocol.Request{Type: protocol.TypeOpenLease, TTL: time.Second * 10})
	for _, reply := range []protocol.Reply{lock(0, order), lock(2), lock(2, protocol.Lock{Key: "\x09ab", Mode: 'E'}),
		lock(2, protocol.Lock{Key: order.Key, Mode: 'Q'}), lock(2, order.In(3))} {
		refused(t, reply.Err, client.ErrInvalid)
	}
	if first, again := lock(5, order), lock(5, order); first.Value == 0 || again.Value != first.Value {
		t.Fatalf("a request got %+v and its resend %+v", first, again)
	}
	refused(t, lock(4, order).Err, protocol.CodeKeyReused)
}

func TestAnOwnersRequestsStayInOrderBehindALongSearch(t *testing.T) {
	s := start(t)
	ballast(t, s.dial())
	r, wide := s.greeted(), []protocol.Lock{client.Exclusive("n").Any().Field("free")}
	r.ask(protocol.Request{Type: protocol.TypeOpenLease, TTL: protocol.DefaultTTL})
	frames := (&protocol.Request{Type: protocol.TypeLock, Stream: 1, Seq: 1, Owner: 7, Locks: wide}).Append(nil)
	frames = (&protocol.Request{Type: protocol.TypeUnlockAll, Stream: 2, Seq: 2, Owner: 7}).Append(frames)
	for _, reply := range []protocol.Reply{r.send(frames), r.send(nil)} {
		if reply.Value == 0 {
			t.Fatalf("the release overtook the lock: %+v", reply)
		}
	}
}

func TestAClientThatNeverReadsHoldsUpNobody(t *testing.T) {
	s, ctx := start(t), patient(t)
	c, deaf := s.dial(), s.greeted()
	for i := range 100 {
		testenv.Must(c.Lock(ctx, client.Shared("listed", fmt.Sprint(i))))
	}
	lock := testenv.Must(c.Lock(ctx, order))
	deaf.ask(protocol.Request{Type: protocol.TypeOpenLease, TTL: 3 * time.Second})
	testenv.Must(deaf.Write((&protocol.Request{Type: protocol.TypeLock, Stream: 1, Seq: 1, Locks: []protocol.Lock{order}}).Append(nil)))
	<-lock.Wanted()
	list := strings.Repeat(string((&protocol.Request{Type: protocol.TypeList, Filter: new(protocol.Filter)}).Append(nil)), 1000)
	for err, sent := error(nil), 0; !errors.Is(err, os.ErrDeadlineExceeded); sent += len(list) {
		if check(t, err); sent > 256<<20 {
			t.Fatal("the server reads on without limit")
		}
		check(t, deaf.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		_, err = deaf.Write([]byte(list))
	}
	check(t, lock.Unlock(ctx))
	testenv.Must(c.Lock(ctx, order))
}

func TestConnectionsPastTheLimitAreToldWhy(t *testing.T) {
	s := start(t, func(o *central.Options) { o.MaxConnections = 1 })
	c := s.dial()
	_, err := client.Dial(patient(t), s.Addr(), tokenIn(s.options.Dir, credentials.ClientFile))
	if r := refusal(t, err, client.ErrLimit); r.Limit != "connections" {
		t.Fatal(r)
	}
	testenv.Must(c.Lock(patient(t), order))
}

func lockThrough(tb testing.TB, address string, options ...client.Option) error {
	c, err := client.Dial(patient(tb), address, options...)
	if err != nil {
		return err
	}
	return errors.Join(errOf(c.Lock(patient(tb), order)), c.Close())
}

func TestOnlyThisSystemsTokensAreAccepted(t *testing.T) {
	s, other := start(t), start(t)
	set := testenv.Must(credentials.Load(s.options.Dir))
	check(t, lockThrough(t, "unix:"+t.TempDir()+"/absent,"+s.Addr(), client.WithToken(set.Client.Text())))
	posing := set.Client
	posing.Name = "admin"
	for _, token := range []protocol.Token{testenv.Must(credentials.Load(other.options.Dir)).Client, posing, {Name: "nobody"}, {Name: "app:shop:1:admin"}} {
		refused(t, lockThrough(t, s.Addr(), client.WithToken(token.Text())), client.ErrUnauthorized)
		if s.Authenticate(token.Text()) != nil {
			t.Errorf("%v is accepted", token)
		}
	}
	if grant := s.Authenticate(set.Admin.Text()); grant == nil || grant.Name != "admin" || grant.Require(protocol.MayAdminister) != nil {
		t.Errorf("the admin token gives %+v", grant)
	}
}

func TestTLSWithThePinnedCertificate(t *testing.T) {
	s := start(t, func(o *central.Options) { o.AlwaysTLS = true })
	token := testenv.Must(credentials.Load(s.options.Dir)).Client
	check(t, lockThrough(t, "tls://"+s.Addr(), client.WithToken(token.Text())))
	if r := refusal(t, lockThrough(t, s.Addr(), client.WithToken(token.Text())), client.ErrInvalid); !strings.Contains(r.Message, "tls://") {
		t.Errorf("a client without TLS is told %q", r.Message)
	}
	token.Pin[0]++
	refused(t, lockThrough(t, "tls://"+s.Addr(), client.WithToken(token.Text())), client.ErrUnauthorized)
}

// elsewhere is a loopback connection that claims other addresses.
type elsewhere struct{ net.Conn }

func (elsewhere) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }
func (elsewhere) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 2)} }

type listenerOf struct {
	net.Listener
	conn net.Conn
}

func (l listenerOf) Accept() (net.Conn, error) { return l.conn, nil }

func TestBothSidesChooseTLSAwayFromLoopback(t *testing.T) {
	plain := start(t)
	if _, secured := testenv.Must(plain.Secure(listenerOf{conn: elsewhere{}}).Accept()).(*tls.Conn); !secured {
		t.Error("the server does not")
	}
	s := start(t, func(o *central.Options) { o.AlwaysTLS = true })
	check(t, lockThrough(t, s.Addr(), tokenIn(s.options.Dir, credentials.ClientFile),
		client.WithDialer(func(_ context.Context, address string) (net.Conn, error) {
			return elsewhere{testenv.Must(net.Dial("tcp", address))}, nil
		})))
}

func TestTLSWithTheOperatorsCertificate(t *testing.T) {
	issuer := t.TempDir()
	roots, file := x509.NewCertPool(), filepath.Join(issuer, credentials.CertificateFile)
	roots.AddCert(testenv.Must(credentials.Load(issuer)).Certificate.Leaf)
	s := start(t, func(o *central.Options) { o.AlwaysTLS, o.CertFile, o.KeyFile = true, file, file })
	token := tokenIn(s.options.Dir, credentials.ClientFile)
	check(t, lockThrough(t, s.Addr(), token, client.WithTLS(&tls.Config{RootCAs: roots, ServerName: credentials.CertificateName})))
	refused(t, lockThrough(t, s.Addr(), token, client.WithTLS(&tls.Config{RootCAs: roots})), client.ErrUnauthorized)
	refused(t, lockThrough(t, "tls://"+s.Addr(), token), client.ErrUnauthorized)
}
