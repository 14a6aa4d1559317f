package icm

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/counters"
)

func TestRequestAllocatesNothing(t *testing.T) {
	r := newRig(t)
	r.attach()
	defer r.detach()
	r.loop.icm.accessLog = &accessLog{full: make(chan []byte)} // lines are written, then dropped
	reply, credit := []byte("HTTP/1.1 204 No Content\r\n\r\n"), []byte{0, 0, 1, 0}
	for name, text := range map[string]string{
		"get":     "GET /a?b HTTP/1.1\r\nHost: h\r\nuser-agent: test\r\nCookie: a=1\r\n\r\n",
		"post":    "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 4096\r\n\r\n" + strings.Repeat("x", 4096),
		"chunked": "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
	} {
		request := []byte(text)
		allocations := fewestAllocations(func() {
			client := r.connect()
			r.send(client, request)
			stream := r.take().Stream
			r.write(protocol.Header{Type: protocol.TypeHTTPCredit, Stream: stream}, credit)
			r.take()
			r.write(protocol.Header{Type: protocol.TypeHTTPReply, Flags: protocol.FlagEnd, Stream: stream}, reply)
			if !bytes.Equal(r.receive(client), reply) {
				t.Fatalf("%s: the client did not get the reply", name)
			}
			unix.Close(client.fd)
			r.event(client.served, unix.EPOLLHUP)
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations for a connection with one request", name, allocations)
		}
	}
}

// fewestAllocations takes the best of many runs, because the race detector has pools drop values at random.
func fewestAllocations(run func()) float64 {
	fewest := testing.AllocsPerRun(1, run)
	for range 500 {
		fewest = min(fewest, testing.AllocsPerRun(1, run))
	}
	return fewest
}

// FuzzCorruptWorker checks that whatever a worker writes to its ring, the loop
// survives and, once the worker has exited, holds nothing for it.
func FuzzCorruptWorker(f *testing.F) {
	frame := func(kind protocol.Type, flags protocol.Flags, stream uint32, payload string) []byte {
		return protocol.AppendFrame(nil, protocol.Header{Type: kind, Flags: flags, Stream: stream}, []byte(payload))
	}
	end, credit := frame(protocol.TypeHTTPReply, protocol.FlagEnd, 0, "HTTP/1.1 200 OK\r\n\r\n"), frame(protocol.TypeHTTPCredit, 0, 1, "\x00\x00\x01\x00")
	hijack := frame(protocol.TypeHTTPHijack, 0, 2, "")
	f.Add(end, end)
	f.Add(frame(protocol.TypeLinkTimes, 0, 0, strings.Repeat("\xff", protocol.LinkTimesSize)), end)
	f.Add(end[:12], end[12:])
	f.Add(credit, bytes.Repeat(credit, 5))
	f.Add(append(hijack, hijack...), frame(protocol.TypeHTTPReply, protocol.FlagEnd, 2, "x"))
	f.Add(frame(protocol.TypeHTTPReply, protocol.FlagOpenEnded|protocol.FlagInterim, 1, "x"), frame(protocol.TypeHTTPHijack, 0, 1, ""))
	f.Add(frame(protocol.TypeHTTPReply, 0, 1<<31, ""), frame(0xff, 0xff, 0, "unknown"))
	f.Add([]byte("\xff\xff\xff\xff\x13\x00\x00\x00\x00\x00"), []byte{})

	r := newRig(f)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r.tb = t
		r.attach()
		var clients []peer
		for _, text := range []string{
			"GET / HTTP/1.1\r\nHost: h\r\n\r\nGET /pipelined HTTP/1.1\r\nHost: h\r\n\r\n",
			"POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\nbad\r\r",
			"GET / HTTP/1.1\r\nHost: h\r\n\r\nread ahead",
		} {
			clients = append(clients, r.connect())
			r.send(clients[len(clients)-1], []byte(text))
		}
		for _, written := range [][]byte{first, second} {
			if room, err := r.worker.Out.Reserve(len(written)); err == nil {
				r.worker.Out.Commit(copy(room, written))
			}
			r.event(int(r.link.Bell), unix.EPOLLIN)
		}
		r.detach()
		for _, client := range clients {
			unix.Close(client.fd)
			r.event(client.served, unix.EPOLLHUP)
		}
		m := r.loop.icm
		for name, left := range map[string]int64{
			"active": r.loop.counters[counters.Active].Load(), "queued": m.total(counters.Queued), "slots": int64(m.scheduler.List()[0].Running),
			"streams": m.streams.Load(), "connections": m.connections.Load(),
		} {
			if left != 0 {
				t.Fatalf("%d %s left", left, name)
			}
		}
	})
}
