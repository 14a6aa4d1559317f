package protocol

import (
	"time"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol/pcp"
)

// DaemonState is what a daemon is doing.
type DaemonState string

// The states.
const (
	DaemonStateInitializing DaemonState = "initializing" // its class has yet to accept it
	DaemonStateStarting     DaemonState = "starting"     // its start event is not yet committed
	DaemonStateProcessing   DaemonState = "processing"
	DaemonStateRestarting   DaemonState = "restarting" // it is getting a fresh object
	DaemonStateStopping     DaemonState = "stopping"   // it takes no more messages
	DaemonStateWaiting      DaemonState = "waiting"    // for a worker, or for room in another's mailbox
	DaemonStateIdle         DaemonState = "idle"
	DaemonStateDied         DaemonState = "died" // it waits out a failed error event, or no release has its class
)

// DaemonFailureCode is the kind of a daemon's error.
type DaemonFailureCode int

// The codes.
const (
	DaemonFailureOther      DaemonFailureCode = 100
	DaemonFailureReturned   DaemonFailureCode = 101
	DaemonFailureWorkerDied DaemonFailureCode = 102
	DaemonFailurePanic      DaemonFailureCode = 103
	DaemonFailureCancelled  DaemonFailureCode = 104
)

// DaemonFailure is an error of a daemon.
type DaemonFailure struct {
	Code   DaemonFailureCode `json:"code"`
	Reason string            `json:"reason"`
	Time   time.Time         `json:"time"`
	// Event is the one that failed, such as "message", or empty if none is known to have.
	Event     string `json:"event,omitzero"`
	MessageID string `json:"message_id,omitzero"`
	// Parked says that this was the message's last attempt.
	Parked bool   `json:"parked,omitzero"`
	Stack  string `json:"stack,omitzero"` // of a panic, or of an event that blocked
}

// CodeDaemonFailure writes or reads a failure, or that there is none.
func CodeDaemonFailure(c *wire.Codec, failure **DaemonFailure) {
	if !wire.Present(c, failure) {
		return
	}
	f := *failure
	at := DaemonTimeOf(f.Time)
	wire.Number(c, &f.Code)
	wire.Text(c, &f.Reason)
	if wire.Number(c, &at); c.Reading {
		f.Time = at.Time()
	}
	wire.Text(c, &f.Event)
	wire.Text(c, &f.MessageID)
	wire.Bool(c, &f.Parked)
	wire.Text(c, &f.Stack)
}

// DaemonInfo is a row in a listing of daemons.
type DaemonInfo struct {
	Class string      `json:"class"`
	ID    string      `json:"id"`
	Name  string      `json:"name"`
	App   string      `json:"app"`
	State DaemonState `json:"state"`

	// These four say where it runs, and are empty while it has no worker.
	Host     string `json:"host"`
	Instance string `json:"instance"`
	PID      int    `json:"pid"`
	Release  int    `json:"release"`

	StartedBy string    `json:"started_by"` // the name of a token
	Tenant    string    `json:"tenant"`
	User      string    `json:"user"`
	Created   time.Time `json:"created"`
	Autostart bool      `json:"autostart"`

	Events    uint64         `json:"events"`
	Errors    uint64         `json:"errors"`
	Pending   int            `json:"pending"`
	Parked    int            `json:"parked"`
	LastError *DaemonFailure `json:"last_error"` // with its Stack only in DaemonDetails
}

// DaemonPage is part of a listing of daemons, the oldest first.
type DaemonPage struct {
	Daemons []DaemonInfo `json:"daemons"`
	Next    uint64       `json:"next,omitzero"` // where the next page begins, or 0 after the last
}

// DaemonDetails is all about one daemon, as of its last commit.
type DaemonDetails struct {
	DaemonInfo
	Token  uint64            `json:"token,string"` // the fencing token of its run, or 0
	Params pcp.Message       `json:"params"`
	Saved  pcp.Message       `json:"saved"`
	Timers []DaemonTimerInfo `json:"timers"`
	Topics []string          `json:"topics"`
	// Missed counts the messages to its topics that a full mailbox has refused.
	Missed uint64 `json:"missed"`
}

// DaemonTimerInfo is a timer that has yet to fire.
type DaemonTimerInfo struct {
	Name string    `json:"name"`
	Due  time.Time `json:"due"`
}

// ParkedMessage is a message or a timer that has failed three times.
type ParkedMessage struct {
	ID      string        `json:"id"`
	Timer   string        `json:"timer,omitzero"`
	Topic   string        `json:"topic,omitzero"`
	Sent    time.Time     `json:"sent"`
	Sender  string        `json:"sender"` // the name of a token
	Tenant  string        `json:"tenant"`
	User    string        `json:"user"`
	Message pcp.Message   `json:"message"`
	Failure DaemonFailure `json:"failure"`
}

// ParkedPage is part of a listing of parked messages, the oldest first.
type ParkedPage struct {
	Messages []ParkedMessage `json:"messages"`
	Next     uint64          `json:"next,omitzero"`
}
