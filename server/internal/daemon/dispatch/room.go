package dispatch

import (
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

const (
	holdBackPoll = 20 * time.Millisecond
	// holdBackPatience is how long a daemon waits for a receiver that handles nothing.
	holdBackPatience = 5 * time.Second
	longestChain     = 64
)

func (d *daemon) takesMail() *protocol.DaemonError {
	switch {
	case d.Phase == ledger.Initializing:
		return early(protocol.DaemonUnavailable, "the daemon %s has not been accepted yet", d.ID)
	case d.Stopping:
		return protocol.DaemonErrorf(protocol.DaemonStopping, "the daemon %s is stopping", d.ID)
	}
	return nil
}

func (x *Dispatcher) hasRoom(d *daemon, mails, bytes int) *protocol.DaemonError {
	mails, bytes = mails+d.Mailbox.Len()+d.Parked.Len(), bytes+d.Mailbox.Bytes()+d.Parked.Bytes()
	if mails > x.limits.Mailbox || bytes > MaxMailboxBytes {
		return protocol.DaemonErrorf(protocol.DaemonFull,
			"the mailbox of the daemon %s is full, with %d pending and %d parked messages; the limits are %d (central.max_mailbox) and %d MiB",
			d.ID, d.Mailbox.Len(), d.Parked.Len(), x.limits.Mailbox, MaxMailboxBytes>>20)
	}
	return nil
}

func (x *Dispatcher) hasMemory(bytes int) *protocol.DaemonError {
	if x.ledger.Held()+int64(bytes) > x.limits.Bytes {
		return x.errMemoryFull()
	}
	return nil
}

func (x *Dispatcher) errMemoryFull() *protocol.DaemonError {
	return protocol.DaemonErrorf(protocol.DaemonFull, "the states and messages of all daemons have reached %d bytes (central.max_daemon_memory)", x.limits.Bytes)
}

// awaited is a crowded mailbox that a daemon has sent to. The sender gets
// no events while that is worked off, so that its sends seldom find it full.
type awaited struct {
	receiver *daemon
	events   uint64 // that the receiver had handled at since
	since    protocol.DaemonTime
}

func (x *Dispatcher) crowded(d *daemon) bool {
	return !d.Removed() && (2*d.Mailbox.Len() > x.limits.Mailbox || 2*d.Mailbox.Bytes() > MaxMailboxBytes)
}

func (x *Dispatcher) holdBack(d, receiver *daemon) {
	if d.awaits != nil || !x.crowded(receiver) {
		return
	}
	// In a circle, each would wait for the next.
	for link, steps := receiver, 0; link != d && steps < longestChain; link, steps = link.awaits.receiver, steps+1 {
		if link.awaits == nil {
			d.awaits = &awaited{receiver, receiver.Events, x.Now}
			return
		}
	}
}

// heldBackUntil returns when to look again, or 0 if the daemon may go on.
func (x *Dispatcher) heldBackUntil(d *daemon) protocol.DaemonTime {
	a := d.awaits
	if a == nil {
		return 0
	}
	if a.events != a.receiver.Events {
		a.events, a.since = a.receiver.Events, x.Now
	}
	if x.crowded(a.receiver) && x.Now < a.since.Add(holdBackPatience) {
		return x.Now.Add(holdBackPoll)
	}
	d.awaits = nil
	return 0
}
