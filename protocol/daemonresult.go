package protocol

import (
	"github.com/weft/weft/internal/wire"
)

// DaemonVerdict says what became of an event.
type DaemonVerdict uint8

// The verdicts. DaemonClosed follows every one after which the worker drops the object.
const (
	DaemonDone     DaemonVerdict = 1 // commit its effects
	DaemonFaulted  DaemonVerdict = 2 // with Failure; the event may still be running
	DaemonResumed  DaemonVerdict = 3 // the worker has kept its object, in place of the restart event
	DaemonReturned DaemonVerdict = 4 // it has waited too long; the worker ignores events until one is First
	DaemonClosed   DaemonVerdict = 5 // the run is over, and nothing of it runs any more
)

// DaemonResult is a worker's report on an event.
type DaemonResult struct {
	ID      string
	Token   uint64
	Verdict DaemonVerdict
	Kind    DaemonEventKind
	Number  uint64
	Failure *DaemonFailure
	DaemonEffects
}

// DaemonEffects are what commits together with an event.
type DaemonEffects struct {
	Saved         []byte // empty if it has not changed
	Reply         []byte
	Sends         []DaemonSend
	Timers        []DaemonTimerChange
	Topics        []DaemonTopicChange
	Restart, Stop bool
}

// DaemonSend is a message from one daemon to another.
type DaemonSend struct {
	To   string
	Data []byte
}

// DaemonTimerChange sets a timer, or cancels it if Data is empty.
type DaemonTimerChange struct {
	Name     string
	Due      DaemonTime
	Relative bool // Due counts from the commit, so the hosts' clocks need not agree
	Data     []byte
}

// DaemonTopicChange begins or ends a subscription.
type DaemonTopicChange struct {
	Name       string
	Subscribed bool
}

func (r *DaemonResult) code(c *wire.Codec) {
	wire.Text(c, &r.ID)
	wire.Number(c, &r.Token)
	wire.Number(c, &r.Verdict)
	wire.Number(c, &r.Kind)
	wire.Number(c, &r.Number)
	CodeDaemonFailure(c, &r.Failure)
	wire.Bytes(c, &r.Saved)
	wire.Bytes(c, &r.Reply)
	wire.List(c, &r.Sends, MaxDaemonSends)
	for i := range r.Sends {
		s := &r.Sends[i]
		wire.Text(c, &s.To)
		wire.Bytes(c, &s.Data)
	}
	wire.List(c, &r.Timers, 2*MaxDaemonTimers)
	for i := range r.Timers {
		t := &r.Timers[i]
		wire.Text(c, &t.Name)
		wire.Number(c, &t.Due)
		wire.Bool(c, &t.Relative)
		wire.Bytes(c, &t.Data)
	}
	wire.List(c, &r.Topics, 2*MaxDaemonTopics)
	for i := range r.Topics {
		t := &r.Topics[i]
		wire.Text(c, &t.Name)
		wire.Bool(c, &t.Subscribed)
	}
	wire.Bool(c, &r.Restart)
	wire.Bool(c, &r.Stop)
}

// EndsRun reports whether the object is dropped after an event that is done.
func (r *DaemonResult) EndsRun() bool {
	return r.Restart || r.Kind == DaemonEventStop || r.Kind.IsFarewell()
}

// Append appends the frame to dst.
func (r *DaemonResult) Append(dst []byte) []byte {
	c := beginFrame(dst)
	r.code(&c)
	return sealDaemonFrame(c.Buf, len(dst), TypeDaemonResult)
}

// Decode reads a payload, and keeps none of its memory.
func (r *DaemonResult) Decode(payload []byte) error {
	c := wire.Codec{Buf: payload, Reading: true}
	r.code(&c)
	return c.Err
}
