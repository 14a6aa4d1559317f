package protocol

import (
	"cmp"
	"fmt"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol/pcp"
)

// DaemonEventKind says which of a daemon's methods an event calls.
type DaemonEventKind uint8

// The events. DaemonEventClose calls none: it has the worker drop the daemon's object.
const (
	DaemonEventAccept         DaemonEventKind = 1
	DaemonEventStart          DaemonEventKind = 2
	DaemonEventMessage        DaemonEventKind = 3
	DaemonEventTimer          DaemonEventKind = 4
	DaemonEventError          DaemonEventKind = 5
	DaemonEventRestart        DaemonEventKind = 6
	DaemonEventBeforeRestart  DaemonEventKind = 7
	DaemonEventServerShutdown DaemonEventKind = 8
	DaemonEventSystemShutdown DaemonEventKind = 9
	DaemonEventStop           DaemonEventKind = 10
	DaemonEventClose          DaemonEventKind = 11
)

var daemonEventNames = [...]string{"", "accept", "start", "message", "timer", "error", "restart",
	"before-restart", "server-shutdown", "system-shutdown", "stop", "close"}

func (k DaemonEventKind) String() string {
	if int(k) >= len(daemonEventNames) {
		return "unknown"
	}
	return daemonEventNames[k]
}

// IsFarewell reports whether a worker that leaves gives its daemons this event.
func (k DaemonEventKind) IsFarewell() bool {
	return k == DaemonEventBeforeRestart || k == DaemonEventServerShutdown || k == DaemonEventSystemShutdown
}

// DaemonHost describes a worker that runs daemons.
type DaemonHost struct {
	App        string // counts only for a token that is no worker's
	Instance   string
	Release    int
	Started    DaemonTime
	Classes    []string
	Autostarts []DaemonAutostart
	// Leaving is the farewell that the worker gives its daemons, or 0 while it takes them.
	Leaving DaemonEventKind
}

// DaemonAutostart is a daemon that starts by itself.
type DaemonAutostart struct {
	Class       string `json:"class"`
	Name        string `json:"name"`
	PerInstance bool   `json:"per_instance,omitzero"`
	Params      []byte `json:"params,omitzero"` // as PCP
}

// Same reports whether two autostarts are for one daemon.
func (a DaemonAutostart) Same(other DaemonAutostart) bool {
	return a.Class == other.Class && a.Name == other.Name
}

// Check returns why the daemon could not start, or nil.
func (a DaemonAutostart) Check() error {
	if len(a.Params) > MaxDaemonParams {
		return fmt.Errorf("the start parameters have %d bytes; the limit is %d", len(a.Params), MaxDaemonParams)
	}
	_, malformed := pcp.Parse(a.Params)
	return cmp.Or(CheckPlainName("a class", a.Class), CheckName("daemon", a.Name), malformed)
}

func (a *DaemonAutostart) code(c *wire.Codec) {
	wire.Text(c, &a.Class)
	wire.Text(c, &a.Name)
	wire.Bool(c, &a.PerInstance)
	wire.Bytes(c, &a.Params)
}

func (h *DaemonHost) code(c *wire.Codec) {
	wire.Text(c, &h.App)
	wire.Text(c, &h.Instance)
	wire.Number(c, &h.Release)
	wire.Number(c, &h.Started)
	wire.Each(c, &h.Classes, MaxDaemonClasses, func(name *string, c *wire.Codec) { wire.Text(c, name) })
	wire.Each(c, &h.Autostarts, MaxDaemonClasses, (*DaemonAutostart).code)
	wire.Number(c, &h.Leaving)
}

// Append appends the frame to dst.
func (h *DaemonHost) Append(dst []byte) []byte {
	return AppendFrame(dst, Header{Type: TypeDaemonHost}, appendCoded(nil, h.code))
}

// Decode reads a payload.
func (h *DaemonHost) Decode(payload []byte) error { return decodeCoded(payload, h.code) }

// DaemonCaller is who started a daemon or sent it a message.
type DaemonCaller struct {
	Token        string // checked by central services
	Tenant, User string // whatever the caller says
	Daemon       string // the ID of the daemon that sent it, if one did
}

// Code writes or reads the fields.
func (f *DaemonCaller) Code(c *wire.Codec) {
	wire.Text(c, &f.Token)
	wire.Text(c, &f.Tenant)
	wire.Text(c, &f.User)
	wire.Text(c, &f.Daemon)
}

// DaemonOpen begins a run: the life of one object under one fencing token.
type DaemonOpen struct {
	Class, Name   string
	Creator       DaemonCaller
	Params, Saved []byte
	// Version counts the committed events. With Resume, a worker whose object has handled as many keeps it.
	Version uint64
	Resume  bool
}

func (o *DaemonOpen) code(c *wire.Codec) {
	wire.Text(c, &o.Class)
	wire.Text(c, &o.Name)
	o.Creator.Code(c)
	wire.Bytes(c, &o.Params)
	wire.Bytes(c, &o.Saved)
	wire.Number(c, &o.Version)
	wire.Bool(c, &o.Resume)
}

// DaemonEvent is work for a daemon. The server sends several messages ahead, and every other event alone.
type DaemonEvent struct {
	ID    string
	Token uint64
	Kind  DaemonEventKind
	Open  *DaemonOpen // in the first event of a run
	First bool        // the daemon has no other event in flight

	Number   uint64 // of what is in the mailbox, or a timer
	Name     string // of a timer or a topic
	At       DaemonTime
	Attempts int // that have failed
	From     DaemonCaller
	Asked    bool
	Data     []byte
	Failure  *DaemonFailure // for the error event
	Trace    Trace
}

func (e *DaemonEvent) code(c *wire.Codec) {
	wire.Text(c, &e.ID)
	wire.Number(c, &e.Token)
	wire.Number(c, &e.Kind)
	if wire.Present(c, &e.Open) {
		e.Open.code(c)
	}
	wire.Bool(c, &e.First)
	wire.Number(c, &e.Number)
	wire.Text(c, &e.Name)
	wire.Number(c, &e.At)
	wire.Number(c, &e.Attempts)
	e.From.Code(c)
	wire.Bool(c, &e.Asked)
	wire.Bytes(c, &e.Data)
	CodeDaemonFailure(c, &e.Failure)
	e.Trace.codeLast(c)
}

// Append appends the frame to dst.
func (e *DaemonEvent) Append(dst []byte) []byte {
	c := beginFrame(dst)
	e.code(&c)
	return sealDaemonFrame(c.Buf, len(dst), TypeDaemonEvent)
}

// Decode reads a payload, and keeps none of its memory.
func (e *DaemonEvent) Decode(payload []byte) error {
	c := wire.Codec{Buf: payload, Reading: true}
	e.code(&c)
	return c.Err
}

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
