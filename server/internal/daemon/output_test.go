package daemon

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
)

func TestOutputKeepsItsOrderAndDoesNotWaitForTheClient(t *testing.T) {
	listener := testenv.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	client := testenv.Must(net.Dial("tcp", listener.Addr().String()))
	defer client.Close()
	socket := testenv.Must(listener.Accept())
	defer socket.Close()
	testenv.Check(t, client.SetDeadline(time.Now().Add(testenv.Patience)))

	o := newOutput(socket, socket, true)
	var writing sync.WaitGroup
	defer writing.Wait()
	defer o.pipe.Close()
	writing.Go(o.run)
	for _, size := range []int{100, 24 << 20, 100} { // the second is more than a socket holds
		sent, got := make([]byte, size), make([]byte, size)
		rand.Read(sent)
		for frames := range slices.Chunk(sent, size/7) {
			o.send(frames, true)
		}
		if _, err := io.ReadFull(client, got); err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("%d bytes did not arrive as they were sent: %v", size, err)
		}
	}
}
