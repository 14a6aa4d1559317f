package probe

import (
	"io"
	"net"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/kernelwatch"
)

func TestSlots(t *testing.T) {
	p := mustLoad(t, 8)
	slots, _ := kernelwatch.Size(8)
	for name, test := range map[string]func(*testing.T, *port){
		"the client closes first": drainsAfter(func(c *pair) {
			c.client.Close()
			testenv.Must(io.ReadAll(c.server))
			c.server.Close()
		}),
		"the server closes first": drainsAfter(func(c *pair) { c.server.Close() }),
		"the client resets": drainsAfter(func(c *pair) {
			testenv.Check(c.tb, c.client.SetLinger(0))
			c.client.Close()
		}),
		"the server resets":     sweptAfterReset,
		"other sockets":         othersUnseen,
		"unfinished handshakes": func(t *testing.T, l *port) { handshakesGiveWay(t, l, listen(t, p, "127.0.0.1:0"), slots) },
		"full":                  func(t *testing.T, l *port) { whenFull(t, l, slots) },
	} {
		t.Run(name, func(t *testing.T) { test(t, listen(t, p, "127.0.0.1:0")) })
		testenv.Eventually(t, "an empty table", func() bool { return p.Table.Sweep(nil) == nil && p.Table.Used() == 0 })
	}
}

func expectUsed(t *testing.T, l *port, want int) {
	t.Helper()
	if used := l.table.Used(); used != want {
		t.Fatalf("%d slots are used, want %d", used, want)
	}
}

func drainsAfter(end func(*pair)) func(*testing.T, *port) {
	return func(t *testing.T, l *port) {
		c := l.connect()
		c.send(1)
		c.read(1)
		expectUsed(t, l, 1)
		end(c)
		testenv.Eventually(t, "the filter to free the slot", func() bool { return l.table.Used() == 0 })
	}
}

func sweptAfterReset(t *testing.T, l *port) {
	open, reset, queued := l.connect(), l.connect(), l.dial("127.0.0.1")
	testenv.Check(t, reset.server.SetLinger(0))
	reset.server.Close()
	testenv.Check(t, l.table.Sweep(l.ports))
	expectUsed(t, l, 2)
	for _, c := range []*pair{open, queued} {
		if row := c.row(); row.Source != kernelwatch.SourceEBPF {
			t.Errorf("swept away: %+v", row)
		}
	}
}

func othersUnseen(t *testing.T, l *port) {
	// Even the port is the same.
	_, number, _ := net.SplitHostPort(l.listener.Addr().String())
	other := listen(t, nil, "127.0.0.2:"+number).dial("127.0.0.2").accept()
	other.send(10)
	expectUsed(t, l, 0)
	if listing := l.table.List("test", l.ports, 10); listing.Parts[0].Total != 0 {
		t.Errorf("%+v", listing)
	}
}

func whenFull(t *testing.T, l *port, slots int) {
	const surplus, limit = 3, 5
	for range slots {
		l.connect()
	}
	for range surplus {
		c := l.connect()
		c.send(10)
		if delays := c.request(10, 0, c.read(10)); delays.HasKernelWait || c.row().Source != kernelwatch.SourceTCPInfo {
			t.Errorf("past the limit: %+v, %+v", delays, c.row())
		}
	}
	listing := l.table.List("test", l.ports, limit)
	if part := listing.Parts[0]; part.Total != slots+surplus || part.Watched != slots || part.SlotsUsed != slots || len(listing.Connections) != limit {
		t.Errorf("%+v with %d rows", part, len(listing.Connections))
	}
	if !slices.IsSortedFunc(listing.Connections, func(a, b kernelwatch.Row) int { return int(b.Delay - a.Delay) }) {
		t.Errorf("not the slowest first: %+v", listing.Connections)
	}
}

// A listener whose queue is full ignores SYNs, which the filter has seen by then.
func handshakesGiveWay(t *testing.T, l, jammed *port, slots int) {
	testenv.Check(t, testenv.Must(jammed.listener.SyscallConn()).Control(func(fd uintptr) { testenv.Check(t, unix.Listen(int(fd), 0)) }))
	jammed.dial("127.0.0.1").row()
	for range slots {
		fd := testenv.Must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
		t.Cleanup(func() { unix.Close(fd) })
		_ = unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(jammed.ports[0].Address.Port())}) // it stays in progress
	}
	testenv.Eventually(t, "a full table", func() bool { return l.table.Used() == slots })
	if row := l.connect().row(); row.Source != kernelwatch.SourceEBPF {
		t.Errorf("%+v", row)
	}
}
