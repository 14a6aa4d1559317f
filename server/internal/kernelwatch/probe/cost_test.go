package probe

import (
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/kernelwatch"
)

// BenchmarkFilter reports what the filter adds to a request and its reply: the
// median difference between short turns with and without it, on the same connections.
func BenchmarkFilter(b *testing.B) {
	const connections, rounds = 16, 4
	descriptor := func(conn *net.TCPConn) (number int) {
		testenv.Check(b, testenv.Must(conn.SyscallConn()).Control(func(fd uintptr) { number = int(fd) }))
		return number
	}
	p, buf := mustLoad(b, 16384), make([]byte, 64)
	l := listen(b, p, "127.0.0.1:0")
	var clients, servers [connections]int
	for i := range connections {
		c := l.connect()
		clients[i], servers[i] = descriptor(c.client), descriptor(c.server)
	}
	carry := func(from, to int) {
		testenv.Must(unix.Write(from, buf))
		for n := 0; n <= 0; {
			n, _ = unix.Read(to, buf) // fails until the bytes are there
		}
	}
	exchange := func(rounds int) time.Duration {
		began := time.Now()
		for i := range rounds * connections {
			carry(clients[i%connections], servers[i%connections])
			carry(servers[i%connections], clients[i%connections])
		}
		return time.Since(began)
	}
	turn := func(change func(fd int) error) time.Duration {
		for _, fd := range servers {
			testenv.Check(b, change(fd))
		}
		exchange(1) // warms the caches again
		return exchange(rounds)
	}
	var plain, added []time.Duration
	for b.Loop() {
		without := turn(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_BPF, 0) })
		with := turn(func(fd int) error { return kernelwatch.AttachProgram(fd, p.Program()) })
		plain, added = append(plain, without), append(added, with-without)
	}
	for unit, turns := range map[string][]time.Duration{"plain-ns/request": plain, "added-ns/request": added} {
		slices.Sort(turns)
		b.ReportMetric(float64(turns[len(turns)/2])/(rounds*connections), unit)
	}
}

// BenchmarkRequest is what an event loop does for each request, with the slot in its cache.
func BenchmarkRequest(b *testing.B) {
	c := listen(b, mustLoad(b, 1), "127.0.0.1:0").connect()
	c.send(10)
	now := c.read(10)
	for b.Loop() {
		c.watcher.Request(&c.socket, -1, 10, 0, now)
	}
}

func BenchmarkLoad(b *testing.B) {
	mustLoad(b, 1)
	for b.Loop() {
		testenv.Check(b, testenv.Must(Load(16384)).Close())
	}
}
