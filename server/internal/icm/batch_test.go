package icm

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/counters"
)

// sendTogether has a new client for each request, all read in one round. Their streams are numbered from 0.
func (r *rig) sendTogether(requests ...string) (clients []peer) {
	var round []unix.EpollEvent
	for _, text := range requests {
		c := r.connect()
		r.tb.Cleanup(func() { unix.Close(c.fd) })
		testenv.Must(unix.Write(c.fd, []byte(text)))
		clients, round = append(clients, c), append(round, unix.EpollEvent{Fd: int32(c.served), Events: unix.EPOLLIN | unix.EPOLLOUT})
	}
	r.loop.handle(round)
	r.take()
	return clients
}

func (r *rig) writeTogether(frames []byte) {
	r.worker.Out.Commit(copy(testenv.Must(r.worker.Out.Reserve(len(frames))), frames))
	r.event(int(r.link.Bell), unix.EPOLLIN)
}

func appendReply(frames []byte, stream int, reply []byte) []byte {
	return protocol.AppendFrame(frames, protocol.Header{Type: protocol.TypeHTTPReply, Flags: protocol.FlagEnd, Stream: uint32(stream)}, reply)
}

const plainRequest = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"

func TestEachClientOfABatchGetsItsOwnWholeReply(t *testing.T) {
	const usual, narrow, full, gone, pipelining, long = 0, 1, 2, 3, 4, 5
	r := newAttachedRig(t)
	requests := slices.Repeat([]string{plainRequest}, long+1)
	requests[pipelining] += plainRequest
	requests[long] = fmt.Sprintf("GET / HTTP/1.1\r\nHost: h\r\nCookie: %0*d\r\n\r\n", 2*aheadSize, 0)
	clients := r.sendTogether(requests...)

	testenv.Check(t, unix.SetsockoptInt(clients[narrow].served, unix.SOL_SOCKET, unix.SO_SNDBUF, 1))
	want := make([][]byte, len(clients))
	n := testenv.Must(unix.Write(clients[full].served, r.buf))
	want[full] = slices.Clone(r.buf[:n])
	testenv.Check(t, unix.Shutdown(clients[gone].fd, unix.SHUT_RDWR))
	var frames []byte
	for i := range clients {
		reply := []byte("HTTP/1.1 200 OK\r\n\r\n")
		for len(reply) < maxHeldReply-100 {
			reply = fmt.Appendf(reply, "client %d, at %d\n", i, len(reply))
		}
		frames, want[i] = appendReply(frames, i, reply), append(want[i], reply...)
	}
	r.writeTogether(frames)

	if left := r.loop.watchers[clients[narrow].served].(*conn).out.Len(); left == 0 || left == len(want[narrow]) {
		t.Errorf("the narrow socket left %d bytes, so no write was partial", left)
	}
	for _, i := range []int{usual, narrow, full, pipelining, long} {
		var got []byte
		for piece := r.receive(clients[i]); len(piece) > 0; piece = r.receive(clients[i]) {
			got = append(got, piece...)
			r.event(clients[i].served, unix.EPOLLOUT)
		}
		if !bytes.Equal(got, want[i]) {
			t.Errorf("client %d got %d bytes that are not its %d", i, len(got), len(want[i]))
		}
	}
	if r.loop.watchers[clients[gone].served] != nil {
		t.Error("the connection of the client that left is still open")
	}
	if active := r.loop.counters[counters.Active].Load(); active != 1 {
		t.Errorf("%d requests are active, and not just the pipelined one", active)
	}
}

func TestASecondReplyInOneBatchBreaksTheLink(t *testing.T) {
	r := newAttachedRig(t)
	client := r.sendTogether(plainRequest)[0]
	const first = "HTTP/1.1 204 No Content\r\n\r\n"
	r.writeTogether(appendReply(appendReply(nil, 0, []byte(first)), 0, []byte("again")))
	if got := string(r.receive(client)); got != first || r.link.state != linkBroken {
		t.Errorf("the client got %q, and the link's state is %d", got, r.link.state)
	}
}
