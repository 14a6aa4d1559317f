//go:build linux

package worker

import (
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/shm"
)

func TestFramesOfALaterICMAreSkipped(t *testing.T) {
	files := testenv.Must(control.CreateLink(1))
	icm, k := testenv.Must(control.OpenLink(files[shm.ICMSide], shm.ICMSide)), testenv.Must(openLink(new(worker), 1, files[shm.WorkerSide]))
	defer icm.Close()
	defer k.close()
	for _, header := range []protocol.Header{{Type: 0x2f, Flags: 0xff, Stream: 1 << 30}, {Type: 0x2e}, {Type: protocol.TypeHTTPDrain}} {
		frame := protocol.AppendFrame(nil, header, []byte("later"))
		icm.Out.Commit(copy(testenv.Must(icm.Out.Reserve(len(frame))), frame))
	}
	if err := k.receive(); err != nil || !k.drained.Load() {
		t.Errorf("got %v, and the last frame was read: %v", err, k.drained.Load())
	}
}
