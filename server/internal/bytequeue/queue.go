// Package bytequeue is a contiguous first-in, first-out buffer that holds
// memory only while it holds bytes.
package bytequeue

import "github.com/panjf2000/gnet/v2/pkg/pool/byteslice"

const minCapacity = 512

// Queue is ready to use when zero. Its users bound its length.
type Queue struct {
	buf   []byte
	start int
}

// Len returns the number of bytes queued.
func (q *Queue) Len() int { return len(q.buf) - q.start }

// Bytes returns the queued bytes, which are valid until the queue changes.
func (q *Queue) Bytes() []byte { return q.buf[q.start:] }

// Append copies p to the end of the queue.
func (q *Queue) Append(p []byte) {
	q.Grow(len(p))
	q.buf = append(q.buf, p...)
}

// Room returns n bytes after the end of the queue. Appending a start of them costs nothing, as Go skips a copy onto itself.
func (q *Queue) Room(n int) []byte {
	q.Grow(n)
	return q.buf[len(q.buf):][:n]
}

// Grow makes room for n more bytes.
func (q *Queue) Grow(n int) {
	if n > cap(q.buf)-len(q.buf) {
		q.makeRoom(n)
	}
}

func (q *Queue) makeRoom(extra int) {
	old, queued := q.buf, q.Bytes()
	// Moving no more than was consumed keeps the cost per byte constant.
	if len(queued)+extra <= cap(old) && len(queued) <= q.start {
		q.buf, q.start = old[:copy(old, queued)], 0
		return
	}
	larger := byteslice.Get(max(minCapacity, len(queued)+extra, 2*len(queued)))
	q.buf, q.start = larger[:copy(larger, queued)], 0
	byteslice.Put(old)
}

// Discard drops the first n bytes.
func (q *Queue) Discard(n int) {
	if q.start += n; q.start == len(q.buf) {
		q.Reset()
	}
}

// Reset drops everything.
func (q *Queue) Reset() {
	if q.buf != nil {
		byteslice.Put(q.buf)
		*q = Queue{}
	}
}
