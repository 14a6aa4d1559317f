package icm

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/directory"
	"github.com/weft/weft/server/internal/schedule"
)

// connectCaller returns a connection to the function port that is past its handshake.
func (r *rig) connectCaller() peer {
	p := r.connectTo(&listener{forCalls: true})
	c := r.loop.watchers[p.served].(*callConn)
	c.phase, c.preamble = serving, protocol.AppendLinkCall(nil, "rig")
	return p
}

func callFrame(stream uint32, function string, size int) []byte {
	return append(protocol.AppendCall(nil, stream, &protocol.CallHead[string]{Function: function, Timeout: time.Hour}, size), make([]byte, size)...)
}

func TestCallAllocatesNothing(t *testing.T) {
	r := newRig(t)
	r.attach()
	defer r.detach()
	client, frame, output := r.connectCaller(), callFrame(7, "echo", 4096), []byte("output")
	defer unix.Close(client.fd)
	want := protocol.AppendFrame(nil, protocol.Header{Type: protocol.TypeCallResult, Stream: 7}, output)
	if allocations := fewestAllocations(func() {
		r.send(client, frame)
		r.write(protocol.Header{Type: protocol.TypeHTTPReply, Flags: protocol.FlagEnd, Stream: r.take().Stream}, output)
		if got := r.receive(client); !bytes.Equal(got, want) {
			t.Fatalf("got %q", got)
		}
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestCallsForOtherInstancesAreSpreadByTheDirectory(t *testing.T) {
	l := newRig(t).loop
	l.icm.system.Store(testenv.Must(newSystem(testenv.Must(json.Marshal(directory.Directory{Others: []directory.Instance{
		{Address: "busy", Functions: []string{"bill.print"}, Load: 9},
		{Address: "a", Functions: []string{"bill.print"}},
		{Address: "unrelated", Functions: []string{"shop.echo"}},
		{Address: "b", Functions: []string{"bill.print"}},
	}})))))
	firsts := map[string]int{}
	for range 10 {
		failure := l.refer("bill.print", schedule.ErrNoFunction)
		if failure.MayHaveRun || slices.Index(failure.Elsewhere, "busy") != 2 || len(failure.Elsewhere) != 3 {
			t.Fatalf("got %+v", *failure)
		}
		firsts[failure.Elsewhere[0]]++
	}
	if firsts["a"] != 5 || firsts["b"] != 5 {
		t.Errorf("the first choices were %v", firsts)
	}
	if got := l.refer("bill.prnt", schedule.ErrNoFunction).Message; got != `there is no function "bill.prnt" (did you mean bill.print?)` {
		t.Error(got)
	}
}

// FuzzFunctionPort checks that whatever a caller sends, in whatever pieces, and
// whatever the worker answers, the loop holds nothing once both have gone.
func FuzzFunctionPort(f *testing.F) {
	cancel := protocol.AppendFrame(nil, protocol.Header{Type: protocol.TypeCallCancel, Stream: 1}, nil)
	var many []byte
	for stream := range uint32(30) {
		many = append(many, callFrame(stream+1, "echo", 1)...)
	}
	f.Add(slices.Concat(callFrame(1, "echo", 9), cancel, callFrame(1, "ecko", 0), callFrame(2, "echo", 0)), uint8(7), uint8(protocol.FlagEnd), true)
	f.Add(slices.Concat(many, cancel), uint8(200), uint8(protocol.FlagFailed), true)
	f.Add(protocol.AppendCall(nil, 1, &protocol.CallHead[string]{}, 1<<20), uint8(0), uint8(0), true)
	f.Add(slices.Concat([]byte("\x17\x00\x00\x00\x01\x00\x00\x00\x00\x00WEFT\x01\x01"), make([]byte, 17)), uint8(3), uint8(0), false)
	r := newRig(f)
	f.Fuzz(func(t *testing.T, input []byte, pieceSize, flags uint8, greeted bool) {
		r.tb = t
		r.attach()
		var client peer
		if greeted {
			client = r.connectCaller()
		} else {
			client = r.connectTo(&listener{forCalls: true})
		}
		for piece := range slices.Chunk(input[:min(len(input), 4096)], int(pieceSize)+1) {
			r.send(client, piece)
			r.receive(client)
			if sent := r.take(); sent.Type == protocol.TypeLinkCall {
				r.write(protocol.Header{Type: protocol.TypeHTTPReply, Flags: protocol.Flags(flags), Stream: sent.Stream}, piece)
			}
		}
		unix.Close(client.fd)
		r.event(client.served, unix.EPOLLHUP)
		r.detach()
		r.event(client.served, 0)
		l, m := r.loop, r.loop.icm
		if held := []int64{l.counters[counters.Active].Load(), l.counters[counters.Queued].Load(), m.connections.Load(), m.callBytes.Load(),
			int64(l.gates)}; slices.Max(held) != 0 || slices.Min(held) != 0 {
			t.Fatalf("active, queued, connections, bytes and handshakes are %v", held)
		}
	})
}
