package ledger

import (
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/wire"
)

const (
	// defaultLeastLog is the size below which the log is not worth a checkpoint.
	defaultLeastLog = 8 << 20
	// rowBytes is what reading a row costs at recovery, counted in bytes of records.
	rowBytes = 256

	// What one batch does for a checkpoint, so that it keeps nobody waiting:
	imagesPerBatch     = 256
	imageBytesPerBatch = 512 << 10
	dropBytesPerBatch  = 2 << 20
)

// Batch is what to store in one transaction.
type Batch struct {
	Number  uint64 // one more than the last
	Records []byte
	Images  []Image
	// DropBelow, if not 0, is the lowest Number whose Records are still needed.
	DropBelow uint64
}

// Image replaces the stored image with its Key. Without Data it deletes that.
type Image struct {
	Key  string
	Data []byte
}

// checkpoint keeps the log short.
type checkpoint struct {
	// LeastLog is for tests to lower.
	LeastLog int64

	last     uint64 // the Number of the last batch
	log      []int  // the sizes of the batches up to that
	logBytes int64
	stale    map[string]struct{} // the keys that have records since the last checkpoint began
	round    uint64              // counts checkpoints

	due     []string // the keys that the present checkpoint has yet to make images of
	covered int      // how many of log it makes needless
}

// Checkpointing reports whether Seal has work even if nothing changes.
func (l *Ledger) Checkpointing() bool { return l.covered > 0 }

// Seal returns the changes since the last Seal, or nil if there is nothing to store.
// The batch's Records reuse the memory of spare.
func (l *Ledger) Seal(spare []byte) *Batch {
	if len(l.changed) == 0 && !l.Checkpointing() {
		return nil
	}
	l.last++
	c := &wire.Codec{Buf: append(spare[:0], formatVersion)}
	for _, r := range l.changed {
		writeRecord(c, r, false)
		r.sealed()
		if e := r.books(); e.staleIn != l.round {
			e.staleIn, l.stale[e.key] = l.round, struct{}{}
		}
	}
	b := &Batch{Number: l.last, Records: c.Buf}
	clear(l.changed)
	l.changed, l.unsealed = l.changed[:0], 0
	l.advanceCheckpoint(b)
	l.logged(len(b.Records))
	// A checkpoint writes at most what the ledger holds, so each byte of log costs at most one more.
	if whole := l.held + int64(len(l.daemons)+len(l.senders))*rowBytes; !l.Checkpointing() && l.logBytes > max(l.LeastLog, whole) {
		l.due, l.stale, l.covered = slices.Sorted(maps.Keys(l.stale)), map[string]struct{}{}, len(l.log)
		l.round++
	}
	return b
}

func (l *Ledger) logged(size int) {
	l.log, l.logBytes = append(l.log, size+rowBytes), l.logBytes+int64(size+rowBytes)
}

func (l *Ledger) advanceCheckpoint(b *Batch) {
	for size := 0; len(l.due) > 0 && len(b.Images) < imagesPerBatch && size < imageBytesPerBatch; l.due = l.due[1:] {
		image := Image{Key: l.due[0]}
		if r := l.lookup(image.Key); r != nil {
			c := &wire.Codec{Buf: []byte{formatVersion}}
			writeRecord(c, r, true)
			image.Data = c.Buf
		}
		b.Images, size = append(b.Images, image), size+len(image.Data)
	}
	if len(l.due) > 0 {
		return
	}
	l.due = nil
	for size := 0; l.covered > 0 && size < dropBytesPerBatch; l.covered-- {
		size, l.logBytes, l.log = size+l.log[0], l.logBytes-int64(l.log[0]), l.log[1:]
		b.DropBelow = b.Number - uint64(len(l.log))
	}
}

func (l *Ledger) lookup(key string) record {
	if id, ok := strings.CutPrefix(key, daemonPrefix); ok && l.daemons[id] != nil {
		return l.daemons[id]
	}
	if id, ok := senderIn(key); ok && l.senders[id] != nil {
		return l.senders[id]
	}
	return nil
}

func senderIn(key string) (id SenderID, ok bool) {
	text, ok := strings.CutPrefix(key, senderPrefix)
	raw, err := hex.DecodeString(text)
	copy(id[:], raw)
	return id, ok && err == nil && len(raw) == len(id)
}
