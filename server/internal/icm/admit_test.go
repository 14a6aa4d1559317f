package icm

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/schedule"
)

const (
	plainGet  = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
	noContent = "HTTP/1.1 204 No Content\r\n\r\n"
)

// newTrippingRig has a queue that two timeouts in a row trip.
func newTrippingRig(t *testing.T) *rig {
	r := newRig(t)
	r.loop.icm.scheduler.Direct([]schedule.Application{{
		Name: "rig", Routes: []config.Route{{}}, Queues: []schedule.Declaration{{Name: "rig", Timeout: new(time.Second), TripAfter: new(2)}},
	}}, nil)
	r.attach()
	t.Cleanup(r.detach)
	return r
}

// begin returns a client whose request the worker has, and its stream.
func (r *rig) begin(request string) (peer, uint32) {
	client := r.connect()
	r.tb.Cleanup(func() { unix.Close(client.fd) })
	r.send(client, []byte(request))
	return client, r.take().Stream
}

func (r *rig) pass(d time.Duration) {
	for range ticks(d) {
		r.loop.tick()
	}
	r.take()
}

func (r *rig) timeOut() {
	r.begin(plainGet)
	r.pass(time.Second)
}

func (r *rig) finish(stream uint32) {
	r.write(protocol.Header{Type: protocol.TypeHTTPReply, Flags: protocol.FlagEnd, Stream: stream}, []byte(noContent))
}

func (r *rig) tripped() bool { return r.loop.icm.scheduler.List()[0].Tripped }

func TestOnlyAReplyThatItsClientAwaitsCountsAsASuccess(t *testing.T) {
	for name, c := range map[string]struct {
		begin func(*rig) (stream uint32)
		trips bool
	}{
		"a client that waits": {func(r *rig) uint32 {
			_, stream := r.begin(plainGet)
			return stream
		}, false},
		"a client that leaves": {func(r *rig) uint32 {
			client, stream := r.begin(plainGet)
			_ = unix.Shutdown(client.fd, unix.SHUT_WR) // as a TCP client's close looks
			r.event(client.served, unix.EPOLLIN|unix.EPOLLRDHUP)
			return stream
		}, true},
		"a call whose deadline passes": {func(r *rig) uint32 {
			client := r.connectCaller()
			r.tb.Cleanup(func() { unix.Close(client.fd) })
			r.send(client, callFrame(1, "echo", 0))
			stream := r.take().Stream
			r.link.streams[stream].call.deadline = time.Now()
			return stream
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newTrippingRig(t)
			r.timeOut()
			r.finish(c.begin(r))
			if r.timeOut(); r.tripped() != c.trips {
				t.Errorf("tripped is %t", !c.trips)
			}
		})
	}
}

func TestAClientThatHoldsItsBodyBackTripsNothing(t *testing.T) {
	r := newTrippingRig(t)
	r.timeOut()
	client, stream := r.begin("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n\r\n")
	r.write(protocol.Header{Type: protocol.TypeHTTPCredit, Stream: stream}, []byte{0, 0, 1, 0})
	r.pass(time.Second - TickPeriod)
	r.send(client, []byte("x"))
	if r.pass(TickPeriod); len(r.receive(client)) == 0 || r.tripped() {
		t.Error("the request got no timeout, or tripped the queue")
	}
}
