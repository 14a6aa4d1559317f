package client

import (
	"context"
	"iter"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
)

// Daemon is a handle on a daemon, wherever that runs. It is safe for concurrent use and needs no closing.
//
// Send and Ask need the scope call. The other methods are for the token that started the daemon,
// the workers of its application, and tokens that may deploy that application.
type Daemon struct {
	manager *Daemons
	address string
}

// ID returns the daemon's ID, or the address that was given to Daemons.Daemon.
func (d *Daemon) ID() string { return d.address }

// Send returns once the message is durable, with the ID under which the daemon gets it.
// The daemon gets the messages of one goroutine in order.
func (d *Daemon) Send(ctx context.Context, message pcp.Message) (messageID string, err error) {
	outcome, err := d.manager.carry(ctx, protocol.DaemonRequest{Op: protocol.DaemonOpSend, Target: d.address}, message)
	if err != nil {
		return "", err
	}
	return protocol.DaemonMessageID(outcome.ID, outcome.Number), nil
}

// Ask is Send that waits until the daemon has committed the message, and returns its reply, which is empty
// if it gave none. If the message is parked instead, the error is ErrDaemonFailed. Give ctx a deadline;
// the message stays in the mailbox when that passes.
func (d *Daemon) Ask(ctx context.Context, message pcp.Message) (reply pcp.Message, err error) {
	outcome, err := d.manager.carry(ctx, protocol.DaemonRequest{Op: protocol.DaemonOpSend, Target: d.address, Wait: true}, message)
	if err != nil || len(outcome.Data) == 0 {
		return reply, err
	}
	return pcp.Parse(outcome.Data)
}

func (d *Daemon) order(ctx context.Context, op protocol.DaemonOp, wait bool) error {
	_, err := d.manager.do(ctx, protocol.DaemonRequest{Op: op, Target: d.address, Wait: wait})
	return err
}

// Stop queues the stop event behind the pending messages, and refuses new ones. After
// that event the daemon is gone, with its saved state, timers and parked messages.
func (d *Daemon) Stop(ctx context.Context) error { return d.order(ctx, protocol.DaemonOpStop, false) }

// StopAndWait is Stop that returns when the daemon is gone.
func (d *Daemon) StopAndWait(ctx context.Context) error {
	return d.order(ctx, protocol.DaemonOpStop, true)
}

// Restart queues a soft restart: the before-restart event, and then the restart event in a fresh object.
func (d *Daemon) Restart(ctx context.Context) error {
	return d.order(ctx, protocol.DaemonOpRestart, false)
}

// RestartAndWait is Restart that returns when the old object has had its last event.
func (d *Daemon) RestartAndWait(ctx context.Context) error {
	return d.order(ctx, protocol.DaemonOpRestart, true)
}

// Discard deletes the daemon at once, with its pending messages and without an event.
// It is for one that cannot run, as when its class is gone.
func (d *Daemon) Discard(ctx context.Context) error {
	return d.order(ctx, protocol.DaemonOpDiscard, false)
}

// Show describes the daemon as of its last commit.
func (d *Daemon) Show(ctx context.Context) (DaemonDetails, error) {
	return daemonListing[DaemonDetails](ctx, d.manager, protocol.DaemonRequest{Op: protocol.DaemonOpShow, Target: d.address})
}

// ListParked returns one page of parked messages. after is the Next of the page before, or 0; a limit of 0 is the largest.
func (d *Daemon) ListParked(ctx context.Context, after uint64, limit int) (ParkedPage, error) {
	return daemonListing[ParkedPage](ctx, d.manager,
		protocol.DaemonRequest{Op: protocol.DaemonOpParked, Target: d.address, After: after, Limit: max(0, limit)})
}

// Parked yields the parked messages, page after page.
func (d *Daemon) Parked(ctx context.Context) iter.Seq2[ParkedMessage, error] {
	return pages(ctx, 0, func(ctx context.Context, after uint64) ([]ParkedMessage, uint64, error) {
		page, err := d.ListParked(ctx, after, 0)
		return page.Messages, page.Next, err
	})
}

// Retry puts a parked message at the end of the mailbox, with its ID and three
// new attempts, and returns how many it moved. An empty messageID means all.
func (d *Daemon) Retry(ctx context.Context, messageID string) (int, error) {
	return d.unpark(ctx, protocol.DaemonOpRetry, messageID)
}

// Drop deletes a parked message, and returns how many it deleted. An empty messageID means all.
func (d *Daemon) Drop(ctx context.Context, messageID string) (int, error) {
	return d.unpark(ctx, protocol.DaemonOpDrop, messageID)
}

func (d *Daemon) unpark(ctx context.Context, op protocol.DaemonOp, messageID string) (int, error) {
	outcome, err := d.manager.do(ctx, protocol.DaemonRequest{Op: op, Target: d.address, Name: messageID})
	return int(outcome.Number), err
}
