package central_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/credentials"
)

const leaderAddress = "leader:3200"

// mesh stands in for the members of a cluster. All its addresses lead to one server.
type mesh struct {
	accepted chan net.Conn
	closed   context.Context
	close    context.CancelFunc

	mutex   sync.Mutex
	members []string
	broken  map[string]func(net.Conn) // what happens to a new connection instead
	open    map[*meshConn]struct{}
}

// meshConn is the client's end.
type meshConn struct {
	net.Conn
	mesh    *mesh
	address string
	muted   atomic.Bool
}

func (c *meshConn) Write(p []byte) (int, error) {
	if c.muted.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *meshConn) Close() error {
	c.mesh.with(func() { delete(c.mesh.open, c) })
	return c.Conn.Close()
}

func socketPair() (near, far net.Conn) {
	var ends [2]net.Conn
	for i, fd := range testenv.Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)) {
		file := os.NewFile(uintptr(fd), "pair")
		ends[i] = testenv.Must(net.FileConn(file))
		file.Close()
	}
	return ends[0], ends[1]
}

type forwardedConn struct{ net.Conn }

func (forwardedConn) Forwarded() {}

func (m *mesh) Addr() net.Addr { return new(net.TCPAddr) }
func (m *mesh) Close() error   { m.close(); return nil }

func (m *mesh) Accept() (net.Conn, error) {
	select {
	case conn := <-m.accepted:
		return conn, nil
	case <-m.closed.Done():
		return nil, net.ErrClosed
	}
}

func (m *mesh) with(use func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	use()
}

func (m *mesh) dial(_ context.Context, address string) (net.Conn, error) {
	near, far := socketPair()
	conn := &meshConn{Conn: near, mesh: m, address: address}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	switch instead := m.broken[address]; {
	case instead != nil:
		go instead(far)
	case address == leaderAddress:
		m.open[conn] = struct{}{}
		m.accepted <- far
	default:
		m.open[conn] = struct{}{}
		m.accepted <- forwardedConn{far}
	}
	return conn, nil
}

func hangUpAtOnce(conn net.Conn) { conn.Close() }

func neverAnswer(conn net.Conn) {
	defer conn.Close()
	_, _ = io.Copy(io.Discard, conn) // until the client gives up
}

// fail mutes the connections through an address, and breaks new ones.
func (m *mesh) fail(address string, instead func(net.Conn)) {
	m.with(func() {
		m.broken[address] = instead
		for conn := range m.open {
			if conn.address == address {
				conn.muted.Store(true)
			}
		}
	})
}

// used returns the address of each open connection.
func (m *mesh) used() (addresses []string) {
	m.with(func() {
		for conn := range m.open {
			addresses = append(addresses, conn.address)
		}
	})
	return addresses
}

func startMesh(t *testing.T, members ...string) (m *mesh, dial func(address string, options ...client.Option) *client.Client) {
	m = &mesh{accepted: make(chan net.Conn, 1024), members: members, broken: map[string]func(net.Conn){}, open: map[*meshConn]struct{}{}}
	m.closed, m.close = context.WithCancel(context.Background())
	s := start(t, func(o *central.Options) {
		o.Listener, o.Term = m, 1
		o.Members = func() (_ string, all []string) {
			m.with(func() { all = m.members })
			return leaderAddress, all
		}
	})
	return m, func(address string, options ...client.Option) *client.Client {
		defaults := []client.Option{tokenIn(s.options.Dir, credentials.ClientFile), client.WithDialer(m.dial), client.WithPatience(testenv.Patience), client.WithTTL(testenv.Patience)}
		c := testenv.Must(client.Dial(patient(t), address, append(defaults, options...)...))
		t.Cleanup(func() { c.Close() })
		return c
	}
}

func TestAClientLearnsTheMembersAndLeavesSilentOnes(t *testing.T) {
	t.Parallel()
	m, dial := startMesh(t, "first:3200", leaderAddress)
	m.fail("dead:3200", neverAnswer)
	var c *client.Client
	testenv.Eventually(t, "a client to move to the leader", func() bool { // it stays put if the leader is slow
		if c != nil {
			c.Close()
		}
		c = dial("dead:3200,first:3200")
		return slices.Equal(m.used(), []string{leaderAddress})
	})
	lock := testenv.Must(c.Lock(patient(t), client.Exclusive("orders")))
	listsMembers := func() bool { return errOf(c.Members(patient(t))) == nil } // on a connection of its own
	testenv.Eventually(t, "the message server to answer", listsMembers)

	m.with(func() { m.members = []string{"first:3200", leaderAddress, "joined:3200"} })
	testenv.Eventually(t, "the new member to be known", func() bool { return slices.Contains(c.Cluster(), "joined:3200") })
	m.fail("first:3200", hangUpAtOnce)
	m.fail(leaderAddress, neverAnswer)
	testenv.Must(c.Lock(patient(t), client.Exclusive("stock")))
	testenv.Eventually(t, "both connections to move", func() bool { return slices.Equal(m.used(), []string{"joined:3200", "joined:3200"}) })
	testenv.Eventually(t, "the message server to answer again", listsMembers)
	check(t, context.Cause(lock.Context()))
}

func TestCallsSayWhyTheMembersRefuse(t *testing.T) {
	t.Parallel()
	m, dial := startMesh(t, "left:3200", "stranger:3200")
	c := dial(leaderAddress)
	refuse := func(code protocol.Code, why string) func(net.Conn) {
		return func(conn net.Conn) {
			defer conn.Close()
			central.TurnAway(conn, conn, protocol.Errorf(code, "%s", why))
		}
	}
	m.fail("left:3200", refuse(protocol.CodeUnavailable, "there is no majority"))
	m.fail("stranger:3200", refuse(protocol.CodeUnauthorized, "the token is not valid for this system"))
	m.fail(leaderAddress, hangUpAtOnce)
	testenv.Eventually(t, "a call to name the reason", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err := c.Lock(ctx, client.Exclusive("orders"))
		if errors.Is(err, client.ErrUnauthorized) {
			t.Fatalf("an address that never worked has ended the client: %v", err)
		}
		return errors.Is(err, client.ErrUnavailable) && errors.Is(err, context.DeadlineExceeded) && strings.Contains(err.Error(), "no majority")
	})
	m.fail("left:3200", nil)
	testenv.Must(c.Lock(patient(t), client.Exclusive("orders")))
}
