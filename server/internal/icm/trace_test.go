package icm

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
)

func TestATraceGoesWithOnlyTheNextCall(t *testing.T) {
	r := newRig(t)
	r.attach()
	defer r.detach()
	client := r.connectCaller()
	defer unix.Close(client.fd)
	trace := protocol.ParseTrace("00-0123456789abcdef0123456789abcdef-1122334455667788-01", "a=1")
	oversized := protocol.AppendFrame(nil, protocol.Header{Type: protocol.TypeCallTrace}, append([]byte(trace.Parent()), make([]byte, protocol.MaxTrace)...))
	for i, test := range []struct {
		frames []byte
		want   protocol.Trace
	}{
		{protocol.AppendCall(nil, 1, &protocol.CallHead[string]{Function: "echo", Trace: trace}, 0), trace},
		{callFrame(2, "echo", 0), protocol.Trace{}},
		{append(oversized, callFrame(3, "echo", 0)...), protocol.Trace{}},
	} {
		for piece := range slices.Chunk(test.frames, 7) {
			r.send(client, piece)
		}
		frame, _, err := control.NextFrame(testenv.Must(r.worker.In.Peek()))
		testenv.Check(t, err)
		if got := protocol.LinkCallTrace(frame.Payload); got != test.want {
			t.Errorf("call %d has the trace %q", i, got)
		}
		r.take()
	}
}
