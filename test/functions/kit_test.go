// Package functions_test tries function calls, from the frames of the function
// port to the application, with real processes.
package functions_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func TestMain(m *testing.M) { systemtest.Main(m) }

type system struct {
	*systemtest.System
	t *testing.T
}

func up(t *testing.T, config string) system {
	t.Helper()
	t.Parallel()
	return system{systemtest.Up(t, systemtest.Options{App: "test/functions/subject", Config: config}), t}
}

// upPlain is for what the race detector has little to say about, or makes slow.
func upPlain(t *testing.T, config string) system {
	t.Helper()
	t.Parallel()
	return system{systemtest.Up(t, systemtest.Options{App: "test/functions/subject", Config: config, Plain: true}), t}
}

func (s system) awaitCounter(name string, want int64) {
	s.t.Helper()
	s.Await("icm", "to count "+name, func(row server.ProcessStatus) bool { return row.Counters[name] == want })
}

// release lets every call of the function "hold" return.
func (s system) release() { systemtest.Contains(s.t, systemtest.Get(s.URL+"/open").String(), "200 ") }

var check = testenv.Check

// port is a connection to the function port that hides no frame.
type port struct {
	net.Conn
	t      *testing.T
	reader *protocol.Reader
	server protocol.CallServer
	pieces map[uint32]string
}

func (s system) dial() *port {
	conn, err := net.Dial("tcp", s.Calls)
	check(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	check(s.t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	return &port{Conn: conn, t: s.t, reader: protocol.NewReader(conn), pieces: map[uint32]string{}}
}

func (s system) token() protocol.Token {
	token, err := protocol.ParseToken(s.Token("client"))
	check(s.t, err)
	return token
}

func (p *port) greet(token protocol.Token) error {
	return protocol.Greet(p.reader, p, token, protocol.Nonce{1})
}

func (s system) connect() *port {
	s.t.Helper()
	p := s.dial()
	check(s.t, p.greet(s.token().CallKey()))
	check(s.t, p.server.Decode(p.expect(protocol.TypeCallServer).Payload))
	return p
}

func (p *port) expect(kind protocol.Type) protocol.Frame {
	p.t.Helper()
	frame, err := p.reader.Read()
	if err != nil || frame.Type != kind {
		p.t.Fatalf("got frame %#x with %.100q and error %v, want frame %#x", frame.Type, frame.Payload, err, kind)
	}
	return frame
}

func (p *port) write(frames []byte) *port {
	p.t.Helper()
	_, err := p.Write(frames)
	check(p.t, err)
	return p
}

type head = protocol.CallHead[string]

func callFrame(stream uint32, h head, input string) []byte {
	return append(protocol.AppendCall(nil, stream, &h, len(input)), input...)
}

func emptyFrame(kind protocol.Type, stream uint32) []byte {
	return protocol.AppendFrame(nil, protocol.Header{Type: kind, Stream: stream}, nil)
}

func (p *port) start(stream uint32, function, input string) *port {
	p.t.Helper()
	return p.write(callFrame(stream, head{Function: function}, input))
}

type answer struct {
	t       *testing.T
	stream  uint32
	output  string
	failure *protocol.CallError
}

// answer reads until some call has ended.
func (p *port) answer() answer {
	p.t.Helper()
	for {
		frame, err := p.reader.Read()
		check(p.t, err)
		a := answer{t: p.t, stream: frame.Stream}
		switch frame.Type {
		case protocol.TypeCallOutput:
			p.pieces[frame.Stream] += string(frame.Payload)
			continue
		case protocol.TypeCallResult:
			a.output = p.pieces[frame.Stream] + string(frame.Payload)
		case protocol.TypeCallFailure:
			a.failure = new(protocol.CallError)
			check(p.t, a.failure.Decode(frame.Payload))
		default:
			p.t.Fatalf("got frame %#x with %q, want an answer", frame.Type, frame.Payload)
		}
		delete(p.pieces, frame.Stream)
		return a
	}
}

func (p *port) call(function, input string) answer {
	p.t.Helper()
	return p.start(1, function, input).answer()
}

func (a answer) is(output string) {
	a.t.Helper()
	if a.failure != nil || a.output != output {
		a.t.Fatalf("got %.100q (%d bytes) and %v, want %.100q", a.output, len(a.output), a.failure, output)
	}
}

const (
	didNotRun  = false
	mayHaveRun = true
)

func (a answer) fails(reason protocol.CallReason, ran bool, text string) {
	a.t.Helper()
	if f := a.failure; f == nil || f.Reason != reason || f.MayHaveRun != ran || !strings.Contains(f.Message, text) {
		a.t.Fatalf("got %.100q and %#v, want %q with %q, and may have run: %v", a.output, f, reason, text, ran)
	}
}

func (p *port) expectState(state protocol.CallState) {
	p.t.Helper()
	if check(p.t, p.server.Decode(p.expect(protocol.TypeCallServer).Payload)); p.server.State != state {
		p.t.Fatalf("the state is %d, want %d", p.server.State, state)
	}
}
