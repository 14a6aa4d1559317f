package probe

import (
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
)

// BenchmarkAddedCost reports what watching adds to a request and its reply, in the kernel and in the
// reader: the median difference between short turns with and without the filter, on 64 connections.
func BenchmarkAddedCost(b *testing.B) {
	const connections, size = 64, 64
	descriptor := func(conn *net.TCPConn) (number int) {
		testenv.Check(b, testenv.Must(conn.SyscallConn()).Control(func(fd uintptr) { number = int(fd) }))
		return number
	}
	buf := make([]byte, size)
	carry := func(from, to int) {
		testenv.Must(unix.Write(from, buf))
		for n := 0; n <= 0; {
			n, _ = unix.Read(to, buf) // fails until the bytes are there
		}
	}
	turnOn := func(p *Probe) func() time.Duration {
		l := listen(b, p, "127.0.0.1:0")
		var pairs [connections]*pair
		var clients, servers [connections]int
		for i := range pairs {
			pairs[i] = l.connect()
			clients[i], servers[i] = descriptor(pairs[i].client), descriptor(pairs[i].server)
		}
		return func() time.Duration {
			began := clock.Now()
			for i, c := range pairs {
				if carry(clients[i], servers[i]); p != nil {
					c.socket.Read(size)
					l.watcher.Request(&c.socket, servers[i], size, 0, began)
				}
				carry(servers[i], clients[i])
			}
			return time.Duration(clock.Now() - began)
		}
	}
	watched, plain := turnOn(mustLoad(b, 16384)), turnOn(nil)
	var differences []time.Duration
	for b.Loop() {
		differences = append(differences, watched()-plain())
	}
	slices.Sort(differences)
	b.ReportMetric(float64(differences[len(differences)/2])/connections, "added-ns/request")
}

func BenchmarkLoad(b *testing.B) {
	mustLoad(b, 1)
	for b.Loop() {
		testenv.Check(b, testenv.Must(Load(16384)).Close())
	}
}
