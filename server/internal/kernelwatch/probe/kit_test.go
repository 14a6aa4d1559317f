package probe

import (
	"io"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/shm"
)

const (
	// slack covers the rounding of moments and the setting of the clock.
	slack = time.Millisecond
	// apart is enough time between two arrivals to tell which of them was measured.
	apart = 4 * slack
)

var clock = shm.NewClock()

func mustLoad(tb testing.TB, connections int) *Probe {
	tb.Helper()
	testenv.Root(tb, "to load eBPF")
	p, err := Load(connections)
	if err != nil {
		testenv.Skip(tb, "needs eBPF: "+err.Error())
	}
	tb.Cleanup(func() { testenv.Check(tb, p.Close()) })
	return p
}

// port is a listener whose connections the test accepts and reads as an ICM would.
type port struct {
	tb       testing.TB
	table    *kernelwatch.Table
	listener *net.TCPListener
	ports    []kernelwatch.Port
	watcher  kernelwatch.Watcher
}

// listen attaches the filter unless p is nil.
func listen(tb testing.TB, p *Probe, address string) *port {
	tb.Helper()
	var options net.ListenConfig
	options.SetMultipathTCP(false)
	listener, err := options.Listen(tb.Context(), "tcp", address)
	if err != nil {
		tb.Skip("this host cannot listen on ", address)
	}
	tb.Cleanup(func() { listener.Close() })
	l := &port{tb: tb, listener: listener.(*net.TCPListener)}
	l.ports = []kernelwatch.Port{{Name: kernelwatch.PortHTTP, Address: netip.MustParseAddrPort(listener.Addr().String())}}
	if p != nil {
		l.table = p.Table
		testenv.Check(tb, testenv.Must(l.listener.SyscallConn()).Control(func(fd uintptr) {
			testenv.Check(tb, kernelwatch.AttachProgram(int(fd), p.Program()))
		}))
	}
	return l
}

// pair is both ends of a connection.
type pair struct {
	*port
	client, server *net.TCPConn
	socket         kernelwatch.Socket
	written        int64
}

func (l *port) dial(host string) *pair {
	address := netip.AddrPortFrom(netip.MustParseAddr(host), l.ports[0].Address.Port())
	c := &pair{port: l, client: testenv.Must(net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(address)))}
	l.tb.Cleanup(func() { c.client.Close() })
	return c
}

func (c *pair) accept() *pair {
	c.server = testenv.Must(c.listener.AcceptTCP())
	c.tb.Cleanup(func() { c.server.Close() })
	c.socket = c.table.Accept(kernelwatch.Ends{
		Local: netip.MustParseAddrPort(c.server.LocalAddr().String()), Peer: netip.MustParseAddrPort(c.server.RemoteAddr().String()),
	})
	return c
}

func (l *port) connect() *pair { return l.dial("127.0.0.1").accept() }

// await returns the connection's row once it meets a condition.
func (c *pair) await(what string, condition func(kernelwatch.Row) bool) (found kernelwatch.Row) {
	c.tb.Helper()
	testenv.Eventually(c.tb, what, func() bool {
		return slices.ContainsFunc(c.table.List("test", c.ports, kernelwatch.MaxLimit).Connections, func(row kernelwatch.Row) bool {
			found = row
			return row.Remote == c.client.LocalAddr().String() && condition(row)
		})
	})
	return found
}

func (c *pair) row() kernelwatch.Row {
	return c.await("the connection", func(kernelwatch.Row) bool { return true })
}

// interval is when something has happened.
type interval struct{ from, to shm.Time }

// send returns when the bytes have arrived, and later ones would be told from them.
func (c *pair) send(length int) (arrived interval) {
	arrived.from = clock.Now()
	c.written += int64(testenv.Must(c.client.Write(make([]byte, length))))
	c.await("the bytes", func(row kernelwatch.Row) bool { return row.Received == c.written })
	arrived.to = clock.Now()
	moveApart(c.tb)
	return arrived
}

func moveApart(tb testing.TB) {
	began := time.Now()
	testenv.Eventually(tb, "time to pass", func() bool { return time.Since(began) >= apart })
}

// read returns the time after the read.
func (c *pair) read(length int) shm.Time {
	c.socket.Read(testenv.Must(io.ReadFull(c.server, make([]byte, length))))
	return clock.Now()
}

func (c *pair) request(length, after int, now shm.Time) (delays kernelwatch.Delays) {
	testenv.Check(c.tb, testenv.Must(c.server.SyscallConn()).Control(func(fd uintptr) {
		delays = c.watcher.Request(&c.socket, int(fd), length, after, now)
	}))
	return delays
}

// expectSpan checks a time that began in one interval and ended in another.
func expectSpan(tb testing.TB, what string, got time.Duration, began, ended interval) {
	tb.Helper()
	if least, most := time.Duration(ended.from-began.to)-slack, time.Duration(ended.to-began.from)+slack; got < least || got > most {
		tb.Errorf("%s is %v, want %v to %v", what, got, least, most)
	}
}

func at(moment shm.Time) interval { return interval{moment, moment} }

func micro(tb testing.TB, figure *int64) time.Duration {
	tb.Helper()
	if figure == nil {
		tb.Error("a figure is missing")
		return 0
	}
	return time.Duration(*figure) * time.Microsecond
}
