//go:build linux

package worker

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/bytequeue"
)

// maxDiscard is how much of an unread body is worth reading to keep the
// connection, as in net/http.
const maxDiscard = 256 << 10

// body is a request's Body. The exchange's mutex guards it.
type body struct {
	exchange *exchange
	queue    bytequeue.Queue
	consumed int64
	asked    int   // credit given and not yet used
	err      error // what follows the queued bytes; nil while more may come
	trailers string
	closed   bool
	dropped  bool
}

func (b *body) start(inline []byte) {
	b.queue.Append(inline)
	if int64(len(inline)) == b.exchange.head.ContentLength {
		b.err = io.EOF
	}
}

func (b *body) add(data []byte) {
	x := b.exchange
	x.mu.Lock()
	if !b.dropped {
		b.queue.Append(data)
		b.asked -= len(data)
	}
	x.mu.Unlock()
	x.changed.Broadcast()
}

func (b *body) end(trailers []byte, truncated bool) {
	x := b.exchange
	x.mu.Lock()
	switch {
	case b.err != nil:
	case truncated:
		b.err = io.ErrUnexpectedEOF
	default:
		b.err, b.trailers = io.EOF, string(trailers)
	}
	x.mu.Unlock()
	x.changed.Broadcast()
}

func (b *body) Read(p []byte) (n int, err error) {
	x := b.exchange
	x.response.sendContinue()
	x.mu.Lock()
	defer x.mu.Unlock()
	if !b.closed && len(p) > 0 {
		err = b.await()
	}
	if b.closed {
		return 0, http.ErrBodyReadAfterClose
	}
	if err != nil || len(p) == 0 {
		return 0, err
	}
	n = copy(p, b.queue.Bytes())
	return n, b.consume(n)
}

// await waits until there are bytes or there will be none.
func (b *body) await() error {
	x := b.exchange
	for b.err == nil && !b.dropped {
		var deadline time.Time
		if x.rare != nil {
			deadline = x.rare.readDeadline
		}
		if passed(deadline) {
			x.context.end()
			return errReadTimeout
		}
		if room := protocol.HTTPWindow - b.asked - b.queue.Len(); room >= protocol.HTTPWindow/2 {
			b.ask(room)
		} else if b.queue.Len() > 0 {
			break
		} else {
			x.waitFor(&x.times.waited().body, deadline)
		}
	}
	return nil
}

func (b *body) ask(credit int) {
	x := b.exchange
	b.asked += credit
	var payload [4]byte
	binary.LittleEndian.PutUint32(payload[:], uint32(credit))
	x.mu.Unlock()
	x.link.send(x, protocol.TypeHTTPCredit, 0, payload[:])
	x.mu.Lock()
}

// consume drops n queued bytes, and returns the body's error if they were the last.
func (b *body) consume(n int) error {
	b.queue.Discard(n)
	if b.consumed += int64(n); b.queue.Len() > 0 {
		return nil
	}
	if b.trailers != "" {
		received, r := http.Header{}, &b.exchange.request
		addFields(received, b.trailers, 0, false)
		if b.trailers = ""; r.Trailer == nil {
			r.Trailer = received
		} else {
			maps.Copy(r.Trailer, received)
		}
	}
	return b.err
}

// Close does not wait: the rest is read, if it is short, when the reply begins.
func (b *body) Close() error {
	b.exchange.mu.Lock()
	defer b.exchange.mu.Unlock()
	b.closed = true
	return nil
}

// complete reports whether the client has sent all of the body.
func (b *body) complete() bool {
	b.exchange.mu.Lock()
	defer b.exchange.mu.Unlock()
	return errors.Is(b.err, io.EOF)
}

// discard reads and closes a short rest of the body, and reports whether the
// connection can then carry another request.
func (b *body) discard() bool {
	x := b.exchange
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.head.ContentLength-b.consumed >= maxDiscard {
		return false
	}
	for limit := b.consumed + maxDiscard; b.consumed <= limit; {
		if b.await() != nil {
			return false
		}
		if err := b.consume(b.queue.Len()); err != nil {
			b.closed = true
			return errors.Is(err, io.EOF)
		}
	}
	return false
}

// drop frees the buffer when the handler has returned, and wakes late readers.
func (b *body) drop() {
	x := b.exchange
	if x.head.ContentLength == 0 {
		return
	}
	x.mu.Lock()
	b.closed, b.dropped = true, true
	b.queue.Reset()
	x.mu.Unlock()
	x.changed.Broadcast()
}
