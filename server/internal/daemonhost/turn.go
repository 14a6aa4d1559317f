package daemonhost

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
)

var errTurnOver = errors.New("the daemon's event has returned")

// Turn is one event in progress, and collects its effects. Its methods are for the event's goroutine.
type Turn struct {
	Context context.Context
	Event   *protocol.DaemonEvent

	life   *life
	result protocol.DaemonResult
	saved  *pcp.Message // once the event has asked for it
	size   int          // of the sends and timers
	ended  atomic.Bool
	cancel context.CancelCauseFunc

	// The host's mutex guards the rest.
	expired, stuck bool
}

// ID returns the daemon's.
func (t *Turn) ID() string { return t.result.ID }

// Token returns the fencing token of the run.
func (t *Turn) Token() uint64 { return t.result.Token }

// Daemon returns what the run began with.
func (t *Turn) Daemon() *protocol.DaemonOpen { return &t.life.DaemonOpen }

// From returns the sender of a message, and otherwise who started the daemon.
func (t *Turn) From() protocol.DaemonCaller {
	if t.Event.From.Token != "" {
		return t.Event.From
	}
	return t.life.Creator
}

// Parse reads PCP that central services have checked. No bytes are an empty message.
func Parse(data []byte) pcp.Message {
	if len(data) == 0 {
		return pcp.Message{}
	}
	message, err := pcp.Parse(data)
	if err != nil {
		panic("weft: the system database holds a damaged message: " + err.Error()) // which fails only the event
	}
	return message
}

// Saved returns the state, for the event to change.
func (t *Turn) Saved() *pcp.Message {
	if t.saved == nil {
		t.saved = new(Parse(t.life.Saved))
	}
	return t.saved
}

// seal adds the state to the result, if that has changed.
func (t *Turn) seal() error {
	if t.saved == nil {
		return nil
	}
	size := len(t.saved.Body)
	for _, field := range t.saved.Fields {
		size += len(field.Name) + len(field.Value)
	}
	if size > protocol.MaxDaemonState {
		return tooLarge("the saved state has %d bytes; the limit is %d", size, protocol.MaxDaemonState)
	}
	text, err := t.saved.Marshal()
	if err != nil {
		return fmt.Errorf("the state cannot be saved: %w", err)
	}
	if !bytes.Equal(text, t.life.Saved) {
		t.result.Saved = text
	}
	return nil
}

func tooLarge(format string, args ...any) error {
	return protocol.DaemonErrorf(protocol.DaemonTooLarge, format, args...)
}

// encode returns a message that the event may still add to its effects, beside a name.
func (t *Turn) encode(message pcp.Message, name string) ([]byte, error) {
	const framing = 16
	if t.ended.Load() {
		return nil, errTurnOver
	}
	text, err := message.Marshal()
	size := t.size + len(text) + len(name) + framing
	switch {
	case err != nil:
		return nil, err
	case len(text) > protocol.MaxDaemonMessage:
		return nil, tooLarge("the message has %d bytes; the limit is %d", len(text), protocol.MaxDaemonMessage)
	case size > protocol.MaxDaemonEffects:
		return nil, tooLarge("one event's messages and timers may have %d bytes in all", protocol.MaxDaemonEffects)
	}
	t.size = size
	return text, nil
}

// Send adds a message to another daemon.
func (t *Turn) Send(to string, message pcp.Message) error {
	if to == "" || len(to) > protocol.MaxDaemonAddress {
		return protocol.DaemonErrorf(protocol.DaemonBadInput, "%.80q is not the address of a daemon", to)
	}
	if len(t.result.Sends) == protocol.MaxDaemonSends {
		return tooLarge("one event may send %d messages", protocol.MaxDaemonSends)
	}
	data, err := t.encode(message, to)
	if err == nil {
		t.result.Sends = append(t.result.Sends, protocol.DaemonSend{To: to, Data: data})
	}
	return err
}

// Reply sets the answer to the message.
func (t *Turn) Reply(message pcp.Message) error {
	data, err := t.encode(message, "")
	if err == nil && t.Event.Asked {
		t.result.Reply = data
	}
	return err
}

func (t *Turn) checkName(kind, name string) error {
	if t.ended.Load() {
		return errTurnOver
	}
	if err := protocol.CheckName(kind, name); err != nil {
		return protocol.DaemonErrorf(protocol.DaemonBadInput, "%v", err)
	}
	return nil
}

// ChangeTimer sets a timer that brings message, or cancels it if that is nil.
func (t *Turn) ChangeTimer(change protocol.DaemonTimerChange, message *pcp.Message) error {
	err := t.checkName("timer", change.Name)
	if err == nil && message != nil {
		change.Data, err = t.encode(*message, change.Name)
	}
	if err != nil {
		return err
	}
	return put(&t.result.Timers, change, 2*protocol.MaxDaemonTimers, "timers",
		func(other protocol.DaemonTimerChange) bool { return other.Name == change.Name })
}

// ChangeTopic begins or ends a subscription.
func (t *Turn) ChangeTopic(change protocol.DaemonTopicChange) error {
	if err := t.checkName("topic", change.Name); err != nil {
		return err
	}
	return put(&t.result.Topics, change, 2*protocol.MaxDaemonTopics, "subscriptions",
		func(other protocol.DaemonTopicChange) bool { return other.Name == change.Name })
}

// put replaces the change that same finds, or adds one.
func put[Change any](changes *[]Change, change Change, limit int, what string, same func(Change) bool) error {
	if i := slices.IndexFunc(*changes, same); i >= 0 {
		(*changes)[i] = change
	} else if len(*changes) == limit {
		return tooLarge("one event may change %d %s", limit, what)
	} else {
		*changes = append(*changes, change)
	}
	return nil
}

// Restart asks for a fresh object after the event.
func (t *Turn) Restart() {
	if !t.ended.Load() {
		t.result.Restart = true
	}
}

// Stop asks for the stop event, behind the pending messages.
func (t *Turn) Stop() {
	if !t.ended.Load() {
		t.result.Stop = true
	}
}
