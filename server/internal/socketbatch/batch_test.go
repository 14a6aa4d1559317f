package socketbatch

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
)

func TestLayoutsAreTheKernels(t *testing.T) {
	if got := [...]uintptr{unsafe.Sizeof(parameters{}), unsafe.Sizeof(request{}), unsafe.Sizeof(completion{})}; got != [...]uintptr{120, 64, 16} {
		t.Errorf("sizes are %v", got)
	}
}

// eachWay runs a test with plain calls, with the ring, and with a ring that takes nothing.
func eachWay(t *testing.T, test func(*testing.T, *Batch)) {
	t.Run("plain", func(t *testing.T) { test(t, new(Batch)) })
	for name, prepare := range map[string]func(*ring){"ring": func(*ring) {}, "refusing": func(r *ring) { r.fd = -1 }} {
		t.Run(name, func(t *testing.T) {
			b := new(Batch)
			if err := b.UseRing(); err != nil {
				testenv.Skip(t, "this kernel gives no io_uring: "+err.Error())
			}
			prepare(b.ring)
			test(t, b)
		})
	}
}

// pair returns blocking sockets, so that a call which could wait would hang.
func pair(t *testing.T) [2]int {
	fds := testenv.Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	t.Cleanup(func() { unix.Close(fds[0]); unix.Close(fds[1]) })
	return fds
}

func TestBytesReachTheirOwnSockets(t *testing.T) {
	eachWay(t, func(t *testing.T, b *Batch) {
		var pairs [Size][2]int
		for i := range pairs {
			pairs[i] = pair(t)
		}
		source := rand.NewChaCha8([32]byte{})
		random := rand.New(source)
		for range 100 {
			chosen := random.Perm(Size)[:1+random.IntN(Size)]
			sent := make([][]byte, len(chosen))
			for i, p := range chosen {
				sent[i] = make([]byte, 1+random.IntN(300))
				testenv.Must(source.Read(sent[i]))
				b.Send(pairs[p][0], sent[i])
			}
			for i, c := range b.Run() {
				if c.Bytes != len(sent[i]) || c.Errno != 0 {
					t.Fatalf("sent %d of %d bytes: %v", c.Bytes, len(sent[i]), c.Errno)
				}
			}
			for _, p := range chosen {
				b.Receive(pairs[p][1], make([]byte, 512))
			}
			for i, c := range b.Run() {
				if !bytes.Equal(c.buf[:c.Bytes], sent[i]) {
					t.Fatalf("call %d of %d read other bytes than were sent: %v", i, len(chosen), c.Errno)
				}
			}
		}
	})
}

func TestNoCallWaitsOrStopsAnother(t *testing.T) {
	eachWay(t, func(t *testing.T, b *Batch) {
		silent, full, gone := pair(t), pair(t), pair(t)
		testenv.Check(t, unix.Shutdown(gone[1], unix.SHUT_RDWR))
		large := make([]byte, 16<<20)
		b.Receive(silent[0], make([]byte, 1))
		b.Send(-1, large)
		b.Send(full[0], large)
		b.Send(full[0], large)
		b.Send(gone[0], large)
		b.Receive(gone[0], make([]byte, 1))
		calls := b.Run()
		for i, want := range []unix.Errno{unix.EAGAIN, unix.EBADF, 0, unix.EAGAIN, unix.EPIPE, 0} {
			if c := calls[i]; c.Errno != want || (c.Bytes > 0) != (i == 2) || c.Bytes == len(large) {
				t.Errorf("call %d gave %d bytes and error %d, want error %d", i, c.Bytes, c.Errno, want)
			}
		}
	})
}
