package daemonhost

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// link is central services' end of a connection.
type link struct {
	t       *testing.T
	events  chan protocol.Frame
	results chan protocol.DaemonResult
	lapsed  chan struct{}
	hungUp  chan struct{}
	ended   chan error
}

func (l *link) Read() (protocol.Frame, error) {
	if frame, open := <-l.events; open {
		return frame, nil
	}
	return protocol.Frame{}, io.EOF
}

func (l *link) Send(frame interface{ Append([]byte) []byte }) {
	reader := protocol.NewReader(bytes.NewReader(frame.Append(nil)))
	reader.AllowDaemonFrames()
	for frame, err := reader.Read(); err == nil; frame, err = reader.Read() {
		if frame.Type == protocol.TypeDaemonResult {
			var result protocol.DaemonResult
			if err := result.Decode(frame.Payload); err != nil {
				l.t.Error(err)
			}
			select {
			case l.results <- result:
			case <-l.hungUp:
			}
		}
	}
}

// HasFrame makes the events up to the next empty frame arrive together.
func (*link) HasFrame() bool { return true }

func (l *link) Err() error {
	select {
	case <-l.lapsed:
		return client.ErrLapsed
	default:
		return nil
	}
}

func connect(t *testing.T, h *Host) *link {
	l := &link{t, make(chan protocol.Frame), make(chan protocol.DaemonResult, 100), make(chan struct{}), make(chan struct{}), make(chan error)}
	go func() { l.ended <- h.Serve(l) }()
	return l
}

func (l *link) hangUp() {
	close(l.hungUp)
	close(l.events)
	if err := <-l.ended; !errors.Is(err, io.EOF) {
		l.t.Errorf("the host ended with %v", err)
	}
}

// send returns when the host has queued the event.
func (l *link) send(e protocol.DaemonEvent) {
	l.events <- protocol.Frame{Header: protocol.Header{Type: protocol.TypeDaemonEvent}, Payload: e.Append(nil)[protocol.HeaderSize:]}
	l.events <- protocol.Frame{}
}

func (l *link) open(id string, token, version uint64) {
	l.send(protocol.DaemonEvent{ID: id, Token: token, Kind: protocol.DaemonEventRestart, First: true,
		Open: &protocol.DaemonOpen{Class: "test", Version: version, Resume: true}})
}

func (l *link) message(id string, token, number uint64, first bool) {
	l.send(protocol.DaemonEvent{ID: id, Token: token, Kind: protocol.DaemonEventMessage, Number: number, First: first})
}

func (l *link) expect(verdict protocol.DaemonVerdict, number uint64) {
	l.t.Helper()
	select {
	case r := <-l.results:
		if r.Verdict != verdict || r.Number != number {
			l.t.Fatalf("got the verdict %d on %v %d, want %d on %d", r.Verdict, r.Kind, r.Number, verdict, number)
		}
	case <-time.After(testenv.Patience):
		l.t.Fatal("no result came")
	}
}

// newHost returns a host whose message 1 says that it runs, and waits for the gate.
func newHost(t *testing.T) (h *Host, running, gate chan struct{}) {
	running, gate = make(chan struct{}, 100), make(chan struct{})
	object := func(turn *Turn) error {
		if turn.Event.Number == 1 {
			running <- struct{}{}
			<-gate
		}
		return turn.Context.Err()
	}
	h = New(Options{Classes: map[string]*Class{"test": {New: func() Object { return object }, Limit: time.Hour}}})
	t.Cleanup(func() { h.Leave(context.Background(), protocol.DaemonEventServerShutdown) })
	return h, running, gate
}

func TestEventsThatBlockUnexpectedlyHoldUpNoOtherEventOrResult(t *testing.T) {
	h, _, gate := newHost(t)
	l := connect(t, h)
	defer l.hangUp()
	defer close(gate)
	together := func(numbers ...uint64) {
		for i, number := range numbers {
			e := protocol.DaemonEvent{ID: fmt.Sprint(numbers, i), Token: 1, Kind: protocol.DaemonEventMessage, Number: number, First: true,
				Open: &protocol.DaemonOpen{Class: "test"}}
			l.events <- protocol.Frame{Header: protocol.Header{Type: protocol.TypeDaemonEvent}, Payload: e.Append(nil)[protocol.HeaderSize:]}
		}
		l.events <- protocol.Frame{}
	}
	together(2, 1)
	l.expect(protocol.DaemonDone, 2)
	together(1, 1, 1, 3)
	l.expect(protocol.DaemonDone, 3)
}

func TestOnlyAnObjectThatIsLevelIsResumed(t *testing.T) {
	h, _, _ := newHost(t)
	for token, step := range []struct {
		version uint64
		want    protocol.DaemonVerdict
	}{{5, protocol.DaemonDone}, {6, protocol.DaemonResumed}, {5, protocol.DaemonDone}} {
		l := connect(t, h)
		l.open("a", uint64(token+1), step.version)
		l.expect(step.want, 0)
		l.hangUp()
	}
}

func TestAnObjectWithAnotherStateIsNotResumed(t *testing.T) {
	h, _, _ := newHost(t)
	l := connect(t, h)
	l.open("a", 1, 5)
	l.expect(protocol.DaemonDone, 0)
	l.hangUp()

	l = connect(t, h) // the result was lost, and another worker has committed an event meanwhile
	defer l.hangUp()
	l.send(protocol.DaemonEvent{ID: "a", Token: 3, Kind: protocol.DaemonEventRestart, First: true,
		Open: &protocol.DaemonOpen{Class: "test", Version: 6, Resume: true, Saved: []byte("other")}})
	l.expect(protocol.DaemonDone, 0)
}

func TestANewRunWaitsForTheEventOfTheOld(t *testing.T) {
	h, running, gate := newHost(t)
	old := connect(t, h)
	old.open("a", 1, 0)
	old.message("a", 1, 1, true)
	<-running
	old.hangUp()

	l := connect(t, h)
	defer l.hangUp()
	l.open("a", 2, 1)
	l.open("b", 3, 0)
	l.message("b", 3, 2, true)
	l.expect(protocol.DaemonDone, 0)
	l.expect(protocol.DaemonDone, 2)
	close(gate)
	l.expect(protocol.DaemonDone, 0) // in a fresh object, as the old one's event was cancelled
}

func TestMessagesThatHaveWaitedGoBack(t *testing.T) {
	h, running, gate := newHost(t)
	l := connect(t, h)
	defer l.hangUp()
	l.open("a", 1, 0)
	l.message("a", 1, 1, true)
	<-running
	l.message("a", 1, 2, false)
	h.locked(func() { h.seats["a"].queue[0].arrived = time.Now().Add(-2 * longestQueued) })
	close(gate)
	l.expect(protocol.DaemonDone, 0)
	l.expect(protocol.DaemonDone, 1)
	l.expect(protocol.DaemonReturned, 2)
	l.message("a", 1, 3, false) // it crossed the report
	l.message("a", 1, 2, true)
	l.expect(protocol.DaemonDone, 2)
}

func TestNothingBeginsOnceTheLeaseMayBeLost(t *testing.T) {
	h, running, _ := newHost(t)
	l := connect(t, h)
	l.open("a", 1, 0)
	l.expect(protocol.DaemonDone, 0)
	close(l.lapsed)
	l.message("a", 1, 1, true)
	testenv.Eventually(t, "the host to rest", func() (rests bool) {
		h.locked(func() { rests = h.working == 0 })
		return rests
	})
	if l.hangUp(); len(running) > 0 {
		t.Fatal("the message ran")
	}
}

func TestBlockedDaemonsHoldUpNoOther(t *testing.T) {
	h, running, gate := newHost(t)
	l := connect(t, h)
	defer l.hangUp()
	defer close(gate)
	for i := range uint64(2 * mostIdle) {
		l.open(fmt.Sprint(i), i+1, 0)
		l.message(fmt.Sprint(i), i+1, 1, true)
		<-running
	}
}
