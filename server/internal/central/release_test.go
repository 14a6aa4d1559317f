package central_test

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
)

// laterFrame is of a type that no release has yet.
func laterFrame(stream uint32, payload string) []byte {
	return protocol.AppendFrame(nil, protocol.Header{Type: 0xee, Flags: 0x02, Stream: stream}, []byte(payload))
}

func TestALaterRequestIsToldWhatToUpgrade(t *testing.T) {
	r := start(t).greeted()
	reply := r.send(append(laterFrame(0, "unanswered"), laterFrame(3, "\x07more")...))
	if refused(t, reply.Err, client.ErrVersion); reply.Stream != 3 || reply.Seq != 7 || !strings.Contains(reply.Err.Message, "upgrade their weft binary") {
		t.Errorf("got %+v", reply)
	}
	if reply := r.ask(protocol.Request{Type: protocol.TypeOpenLease, TTL: time.Minute}); reply.Type != protocol.TypeLease {
		t.Errorf("the next request got %+v", reply)
	}
}

// speakLater passes frames on as a later release would send them: after the handshake
// each follows one of an unknown type, and those of the lock service have a further field.
func speakLater(to, from net.Conn) {
	defer to.Close()
	reader := bufio.NewReader(from)
	for passed := 0; ; passed++ {
		header, length, err := protocol.ReadMessageHeader(reader)
		payload := make([]byte, length)
		if _, readErr := io.ReadFull(reader, payload); err != nil || readErr != nil {
			return
		}
		var frames []byte
		if passed >= 2 {
			frames = laterFrame(0, "later")
		}
		if header.Type >= protocol.TypeOpenLease && header.Type < protocol.TypeCall && header.Flags == 0 {
			payload = append(payload, "\x05later"...)
		}
		if _, err := to.Write(protocol.AppendFrame(frames, header, payload)); err != nil {
			return
		}
	}
}

func TestClientAndServerSkipWhatALaterReleaseAdds(t *testing.T) {
	s, ctx := start(t), patient(t)
	relay := testenv.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer relay.Close()
	go func() {
		// One for locks and one for messages. Either side would hide a failure by connecting again.
		for range 2 {
			near, err := relay.Accept()
			if err != nil {
				return
			}
			far := testenv.Must(net.Dial("tcp", s.Addr()))
			go speakLater(far, near)
			go speakLater(near, far)
		}
	}()
	c := testenv.Must(client.Dial(ctx, relay.Addr().String(), client.WithTTL(time.Hour),
		client.WithToken(testenv.Must(credentials.Load(s.options.Dir)).Client.Text())))
	defer c.Close()
	lock := testenv.Must(c.Lock(ctx, order))
	_, err := c.TryLock(ctx, order)
	refused(t, err, client.ErrConflict)
	check(t, lock.Unlock(ctx))

	topic := testenv.Must(c.Subscribe(ctx, "t"))
	testenv.Must(c.Send(ctx, client.ToTopic("t"), []byte("well")))
	if got := testenv.Must(topic.Next(ctx)); string(got.Data) != "well" {
		t.Errorf("got %+v", got)
	}
}
