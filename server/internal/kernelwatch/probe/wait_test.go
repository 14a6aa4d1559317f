package probe

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/shm"
)

func TestWaits(t *testing.T) {
	p := mustLoad(t, 64)
	for name, test := range map[string]func(*testing.T, *port){
		"before accept": beforeAccept, "keep-alive": keepAlive, "pipeline": pipeline, "long pipeline": longPipeline,
		"behind a body": behindBody, "head in pieces": headInPieces, "observed": observedReads, "bulk": bulk,
	} {
		t.Run(name, func(t *testing.T) { test(t, listen(t, p, "127.0.0.1:0")) })
	}
	for _, family := range [][2]string{{"[::1]:0", "::1"}, {":0", "::1"}, {":0", "127.0.0.2"}} {
		t.Run(family[1]+" to "+family[0], func(t *testing.T) {
			listen(t, nil, net.JoinHostPort(family[1], "0")) // skips without the family
			c := listen(t, p, family[0]).dial(family[1]).accept()
			arrived, now := c.send(10), c.read(10)
			expectSpan(t, "the wait", c.request(10, 0, now).KernelWait, arrived, at(now))
		})
	}
}

func beforeAccept(t *testing.T, l *port) {
	connected := interval{from: clock.Now()}
	c := l.dial("127.0.0.1")
	c.row()
	connected.to = clock.Now()
	moveApart(t)
	arrived := c.send(10)

	listed := interval{from: clock.Now()}
	row := c.row()
	if listed.to = clock.Now(); row.State != "queued" || row.Unread != 10 || row.Source != kernelwatch.SourceEBPF {
		t.Errorf("before accept: %+v", row)
	}
	expectSpan(t, "the accept wait so far", micro(t, row.AcceptWait), connected, listed)
	expectSpan(t, "the kernel wait so far", micro(t, row.KernelWait), arrived, listed)

	accepted := interval{from: clock.Now()}
	c.accept()
	accepted.to = clock.Now()
	now := c.read(10)
	expectSpan(t, "the kernel wait", c.request(10, 0, now).KernelWait, arrived, at(now))
	moveApart(t)
	if row = c.row(); row.State != "open" {
		t.Errorf("after accept: %+v", row)
	}
	expectSpan(t, "the listed accept wait", micro(t, row.AcceptWait), connected, accepted)
	expectSpan(t, "the listed kernel wait", micro(t, row.KernelWait), arrived, at(now))
}

func keepAlive(t *testing.T, l *port) {
	c := l.connect()
	for length := 1; length < 20; length++ { // more than there are marks
		arrived, now := c.send(length), c.read(length)
		delays := c.request(length, 0, now)
		expectSpan(t, "the wait", delays.KernelWait, arrived, at(now))
		if !delays.HasKernelWait || !delays.HasNetwork || delays.Network <= 0 {
			t.Fatalf("%+v", delays)
		}
	}
}

// A request that has been read waits no longer in the kernel, however long those before it take.
func pipeline(t *testing.T, l *port) {
	c := l.connect()
	first, second, third := c.send(10), c.send(20), c.send(10) // the second has two requests
	now := c.read(40)
	expectSpan(t, "the first wait", c.request(10, 30, now).KernelWait, first, at(now))
	fourth := c.send(10)
	for i, arrived := range []interval{second, second, third} {
		expectSpan(t, "a later wait", c.request(10, 20-10*i, now+shm.Time(time.Minute)).KernelWait, arrived, at(now))
	}
	now = c.read(10)
	expectSpan(t, "the wait of one that stayed in the kernel", c.request(10, 0, now).KernelWait, fourth, at(now))
}

// Past the room for marks, the oldest and the newest are exact, and none is too short.
func longPipeline(t *testing.T, l *port) {
	const exact = 8
	c := l.connect()
	for range 2 { // the second time the ring is full of old marks
		var arrivals [exact + 4]interval
		for i := range arrivals {
			arrivals[i] = c.send(10)
		}
		now := c.read(10 * len(arrivals))
		for i, arrived := range arrivals {
			after := 10 * (len(arrivals) - 1 - i)
			if i >= exact && after > 0 {
				arrived.from = arrivals[exact-1].from
			}
			expectSpan(t, "a wait", c.request(10, after, now).KernelWait, arrived, at(now))
		}
	}
}

func behindBody(t *testing.T, l *port) {
	c := l.connect()
	c.send(10)
	c.request(10, 0, c.read(10))
	arrived := c.send(100 + 10)
	read := interval{from: c.read(110)}
	c.socket.ReadEarly()
	read.to = clock.Now()
	expectSpan(t, "the wait", c.request(10, 0, read.to+shm.Time(time.Minute)).KernelWait, arrived, read)
}

func headInPieces(t *testing.T, l *port) {
	c := l.connect()
	began, ended := c.send(5), c.send(5)
	now := c.read(10)
	delays := c.request(10, 0, now)
	expectSpan(t, "the kernel wait", delays.KernelWait, ended, at(now))
	expectSpan(t, "the network time", delays.Network-time.Duration(c.row().RTT)*time.Microsecond, began, ended)
}

func observedReads(t *testing.T, l *port) {
	c := l.dial("127.0.0.1")
	socket := testenv.Must(l.listener.AcceptTCP())
	defer socket.Close()
	stream := l.table.Observe(socket)
	for range 2 {
		oldest, _ := c.send(10), c.send(10)
		read := interval{from: clock.Now()}
		testenv.Must(io.ReadFull(stream, make([]byte, 20)))
		read.to = clock.Now()
		expectSpan(t, "the wait", micro(t, c.row().KernelWait), oldest, read)
		stream = kernelwatch.Transfer(stream, socket)
	}
}

// The filter must pass every byte, and keep count.
func bulk(t *testing.T, l *port) {
	c, sent := l.connect(), make([]byte, 4<<20)
	testenv.Must(rand.NewChaCha8([32]byte{}).Read(sent))
	go func() { _, _ = c.client.Write(sent) }() // a failure shows in what is read
	got := make([]byte, len(sent))
	c.socket.Read(testenv.Must(io.ReadFull(c.server, got)))
	if c.written = int64(len(sent)); !bytes.Equal(got, sent) {
		t.Fatal("the bytes differ")
	}
	moveApart(t)
	arrived, now := c.send(10), c.read(10)
	expectSpan(t, "the wait", c.request(10, 0, now).KernelWait, arrived, at(now))
}

func TestWithoutFilter(t *testing.T) {
	c := listen(t, nil, "127.0.0.1:0").connect()
	c.send(10)
	row := c.row()
	if row.Source != kernelwatch.SourceTCPInfo || row.RTT <= 0 || row.Unread != 10 || row.KernelWait != nil || row.AcceptWait != nil {
		t.Errorf("%+v", row)
	}
	if delays := c.request(10, 0, c.read(10)); delays.HasKernelWait || !delays.HasNetwork || delays.Network.Microseconds() != row.RTT {
		t.Errorf("%+v, with a round trip of %d µs", delays, row.RTT)
	}
	testenv.Check(t, c.client.CloseWrite())
	c.await("the FIN", func(row kernelwatch.Row) bool {
		return row.State == "half_closed" && row.Unread == 0 && row.Received == 10
	})
}
