package ledger

import (
	"slices"

	"github.com/weft/weft/protocol"
)

// MailOverhead is about what a mail takes in memory beside its data.
const MailOverhead = 256

// Mail is what waits in a mailbox: a message, a parked timer, or an order to stop or restart.
type Mail struct {
	Kind    protocol.DaemonEventKind
	Number  uint64
	Name    string // of the topic or the timer
	At      protocol.DaemonTime
	From    protocol.DaemonCaller
	Ticket  Ticket // of the request that waits for it to be handled, if any
	Data    []byte
	Failure *protocol.DaemonFailure // that parked it
	Trace   protocol.Trace          // neither stored nor counted, so that tracing changes no limit
}

// Size returns what it counts towards limits. It must not change while the mail is in a queue.
func (m *Mail) Size() int {
	if m.Failure != nil {
		return MailOverhead + len(m.Data) + len(m.Failure.Reason)
	}
	return MailOverhead + len(m.Data)
}

// Queue is mails in order. It remembers how it differs from its stored form.
type Queue struct {
	mails   []*Mail
	bytes   int
	dropped int // from the start of the stored form
	fresh   int // at the end of mails
}

// Mails returns the mails, which the caller must not change.
func (q *Queue) Mails() []*Mail { return q.mails }

// Len returns the number of mails.
func (q *Queue) Len() int { return len(q.mails) }

// Bytes returns their size.
func (q *Queue) Bytes() int { return q.bytes }

// Push adds a mail at the end.
func (q *Queue) Push(m *Mail) {
	q.mails, q.bytes, q.fresh = append(q.mails, m), q.bytes+m.Size(), q.fresh+1
}

// Pop removes the first mail.
func (q *Queue) Pop() *Mail {
	if len(q.mails) > q.fresh {
		q.dropped++
	} else {
		q.fresh--
	}
	m := q.mails[0]
	if q.mails[0], q.mails, q.bytes = nil, q.mails[1:], q.bytes-m.Size(); len(q.mails) == 0 {
		q.mails = nil
	}
	return m
}

// Take removes the mails that match, wherever they are.
func (q *Queue) Take(match func(*Mail) bool) (taken []*Mail) {
	for len(q.mails) > 0 && match(q.mails[0]) {
		taken = append(taken, q.Pop())
	}
	if !slices.ContainsFunc(q.mails, match) {
		return taken
	}
	for range len(q.mails) { // the stored form changes only at its ends, so the rest go round
		if m := q.Pop(); match(m) {
			taken = append(taken, m)
		} else {
			q.Push(m)
		}
	}
	return taken
}

func (q *Queue) changed() bool { return q.dropped+q.fresh > 0 }
