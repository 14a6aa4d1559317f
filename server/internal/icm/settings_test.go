package icm

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/shm"
)

func TestSettingsFromAControllerOfAnotherRelease(t *testing.T) {
	got := testenv.Must(readSettings([]byte(`{"HTTP": {"Loops": 3, "Later": 1}, "Newer": [{"key": "http.max_streams", "value": "5"}], "Later": {}}`)))
	if h := got.HTTP; h.Loops != 3 || h.MaxStreams != 5 || h.IdleTimeout != config.Default().HTTP.IdleTimeout {
		t.Errorf("got %+v", h)
	}
}

// A controller reads the timings of a reloaded ICM, so a change here needs a new version of the icm format.
func TestTimingsArePinned(t *testing.T) {
	got := [...]uintptr{unsafe.Sizeof(shm.Bulletin{}), shm.TimingRows, shm.TimingBuckets, unsafe.Sizeof(shm.TimingRow{})}
	if got != [...]uintptr{1 << 20, 257, 109, 28416} {
		t.Errorf("got %v", got)
	}
}

func TestFramesOfALaterWorkerAreSkipped(t *testing.T) {
	r := newRig(t)
	r.attach()
	defer r.detach()
	client := r.connect()
	defer unix.Close(client.fd)
	r.send(client, []byte("GET / HTTP/1.1\r\nHost: h\r\n\r\n"))
	stream := r.take().Stream
	const reply = "HTTP/1.1 204 No Content\r\n\r\n"
	r.write(protocol.Header{Type: 0x2f, Flags: 0xff, Stream: 1 << 30}, []byte("later"))
	r.write(protocol.Header{Type: protocol.TypeHTTPCredit, Stream: stream}, []byte("\x01\x00\x00\x00later"))
	r.write(protocol.Header{Type: protocol.TypeHTTPReply, Flags: protocol.FlagEnd, Stream: stream}, []byte(reply))
	if got := string(r.receive(client)); got != reply {
		t.Errorf("got %q", got)
	}
}
