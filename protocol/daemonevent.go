package protocol

import (
	"github.com/weft/weft/internal/wire"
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

// Append appends the frame to dst. Here and in DaemonResult, code is called directly: passing it on would allocate for each event.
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
