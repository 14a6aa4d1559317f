package ledger

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/wire"
)

// Recovery rebuilds a ledger: first from every image, then from the log in order.
type Recovery struct {
	ledger   *Ledger
	includes map[string]uint64 // the batch that stored each image
	newest   uint64            // of those
}

// Recover begins a recovery.
func Recover() *Recovery { return &Recovery{ledger: New(), includes: map[string]uint64{}} }

// Image takes an image, and the Number of the batch that stored it. It keeps none of its memory.
func (r *Recovery) Image(batch uint64, data []byte) error {
	r.newest = max(r.newest, batch)
	return eachRecord(data, func(key string, body []byte) error {
		r.includes[key] = batch
		return r.ledger.apply(key, body)
	})
}

// Batch takes the Records of a batch. It keeps none of their memory.
func (r *Recovery) Batch(number uint64, records []byte) error {
	l := r.ledger
	if len(l.log) > 0 && number != l.last+1 {
		return fmt.Errorf("the batch %d follows the batch %d", number, l.last)
	}
	l.last = number
	l.logged(len(records))
	return eachRecord(records, func(key string, body []byte) error {
		if number <= r.includes[key] {
			return nil
		}
		l.stale[key] = struct{}{}
		return l.apply(key, body)
	})
}

// Finish returns the ledger.
func (r *Recovery) Finish() (*Ledger, error) {
	l := r.ledger
	if l.last < r.newest {
		return nil, fmt.Errorf("the log ends before the batch %d", r.newest)
	}
	for _, d := range l.daemons {
		if d.OwesError && d.Failure == nil || slices.ContainsFunc(d.Parked.mails, func(m *Mail) bool { return m.Failure == nil }) {
			return nil, fmt.Errorf("the daemon %q lacks the record of an error", d.ID)
		}
		d.measureTimers()
		d.size = d.measure()
		l.held += int64(d.size)
	}
	for _, s := range l.senders {
		for _, slot := range s.slots {
			s.size += slot.size()
		}
		l.held += int64(s.size)
	}
	return l, nil
}

// Daemons returns the daemons, the oldest first.
func (l *Ledger) Daemons() []*Daemon {
	return slices.SortedFunc(maps.Values(l.daemons), func(a, b *Daemon) int { return cmp.Compare(a.Serial, b.Serial) })
}

// Senders returns the senders in the order of their Expires.
func (l *Ledger) Senders() []*Sender {
	return slices.SortedFunc(maps.Values(l.senders), func(a, b *Sender) int {
		return cmp.Or(cmp.Compare(a.Expires, b.Expires), bytes.Compare(a.ID[:], b.ID[:]))
	})
}

func eachRecord(data []byte, use func(key string, body []byte) error) error {
	if len(data) == 0 || data[0] != formatVersion {
		return errors.New("its format is unknown; a newer Weft may have written it")
	}
	for rest := data[1:]; len(rest) > 0; {
		key, body, after, err := cutRecord(rest)
		if rest = after; err == nil {
			err = use(key, body)
		}
		if err != nil {
			return fmt.Errorf("the record %.80q: %w", key, err)
		}
	}
	return nil
}

func (l *Ledger) apply(key string, body []byte) error {
	id, isDaemon := strings.CutPrefix(key, daemonPrefix)
	sender, isSender := senderIn(key)
	r := l.lookup(key)
	switch {
	case !isDaemon && !isSender:
		return errors.New("its key is malformed")
	case len(body) == 0 && isDaemon:
		delete(l.daemons, id)
		return nil
	case len(body) == 0:
		delete(l.senders, sender)
		return nil
	case r != nil:
	case isSender:
		r = l.indexSender(sender)
	case Parts(body[0]) != allParts:
		return nil // a checkpoint has deleted its image, so a later record removes it
	default:
		l.index(&Daemon{ID: id})
		r = l.daemons[id]
	}
	c := wire.Codec{Buf: body, Reading: true}
	r.code(&c, false)
	r.sealed()
	return c.Finish()
}
