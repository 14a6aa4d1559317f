package message_test

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
)

func TestOnlyThoseWhoAskGetTraces(t *testing.T) {
	s := start(t)
	greet := func() (net.Conn, *protocol.Reader) {
		socket := testenv.Must(net.Dial("tcp", s.Addr()))
		t.Cleanup(func() { socket.Close() })
		reader := protocol.NewReader(socket)
		check(t, protocol.Greet(reader, socket, testenv.Must(client.TokenFile(filepath.Join(s.options.Dir, credentials.ClientFile))()), protocol.Nonce{}))
		return socket, reader
	}
	var opened protocol.Reply
	socket, reader := greet()
	check(t, opened.Decode(exchange(t, socket, reader, (&protocol.Request{Type: protocol.TypeOpenLease, TTL: testenv.Patience}).Append(nil))))
	socket, reader = greet()
	exchange(t, socket, reader, (&protocol.MessageFrame{Type: protocol.TypeOpenMessages, Lease: opened.Lease}).Append(nil))
	exchange(t, socket, reader, (&protocol.MessageFrame{Type: protocol.TypeSubscribe, Stream: 1, Name: "t"}).Append(nil))

	c := s.dial()
	topic := testenv.Must(c.Subscribe(s.ctx, "t"))
	trace := client.ParseTrace("00-0123456789abcdef0123456789abcdef-1122334455667788-01", "a=1")
	traces := []client.Trace{trace, trace, {}, trace} // posts in a row share a frame only if they share a trace
	for _, trace := range traces {
		check(t, c.Publish(client.WithTrace(s.ctx, trace), "t", nil))
	}
	for i, want := range traces {
		if m := testenv.Must(topic.Next(s.ctx)); client.TraceOf(m.Context()) != want {
			t.Errorf("message %d has the trace %v", i, client.TraceOf(m.Context()))
		}
	}
	if frame := testenv.Must(reader.Read()); frame.Type != protocol.TypeMessages || frame.Flags != 0 {
		t.Errorf("an earlier client gets %+v", frame.Header)
	}
}
