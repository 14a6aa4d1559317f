package rawsocket

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
)

func TestASocketIsMutedOnlyWhilePollingFindsItsBytes(t *testing.T) {
	listener := testenv.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	peer := testenv.Must(net.Dial("tcp", listener.Addr().String()))
	defer peer.Close()
	socket := testenv.Must(listener.Accept())
	defer socket.Close()

	var poll func(fd uintptr) bool
	stream := Wrap(socket, func(fd uintptr) bool { return poll(fd) })
	arrive := func(fd uintptr) bool {
		if Arrived(fd) || Readable(fd) {
			t.Error("an empty socket has something to read")
		}
		testenv.Must(peer.Write([]byte{1}))
		testenv.Eventually(t, "the byte", func() bool { return Arrived(fd) && Readable(fd) })
		return true
	}
	expect := func(when string, mark int) {
		t.Helper()
		testenv.Check(t, testenv.Must(socket.(*net.TCPConn).SyscallConn()).Control(func(fd uintptr) {
			if got := testenv.Must(unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT)); got != mark {
				t.Errorf("%s, the socket reports %d bytes or more, not %d", when, got, mark)
			}
		}))
	}
	read := func(with func(uintptr) bool) error {
		poll = with
		_, err := stream.Read(make([]byte, 8))
		return err
	}

	testenv.Check(t, read(arrive))
	testenv.Check(t, read(arrive))
	expect("while polling pays", mutedBelow)

	testenv.Check(t, read(func(fd uintptr) bool { return !arrive(fd) }))
	expect("after a byte that came just too late", 1)

	testenv.Check(t, read(arrive))
	if err := read(func(uintptr) bool { return socket.SetReadDeadline(time.Now()) == nil }); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read of nothing ended with %v", err)
	}
	expect("after a poll that was mistaken", 1)

	testenv.Check(t, socket.SetReadDeadline(time.Time{}))
	testenv.Check(t, read(arrive))
	Unwrap(socket)
	expect("after Unwrap", 1)
}
