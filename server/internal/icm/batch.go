package icm

import (
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/socketbatch"
	"github.com/weft/weft/shm"
)

// This file makes the usual read and the usual write of many connections together, ahead of
// their handling. Whatever is left over, an error too, is met again by the call that follows there.

const (
	// aheadSize holds most requests. It is no power of two, so that the buffers do not all begin in one cache set.
	aheadSize = 8<<10 - 64
	// maxHeldReply keeps a long copy from holding up the other replies of its batch.
	maxHeldReply = 16 << 10
)

// batch is a loop's.
type batch struct {
	calls   socketbatch.Batch
	buffers [socketbatch.Size][aheadSize]byte
	readers []*unix.EpollEvent
	replies []heldReply
}

// heldReply is a whole reply, still in its ring.
type heldReply struct {
	exchange *exchange
	bytes    []byte
}

// earlyWrite is an exchange's part in a batch of writes.
type earlyWrite struct {
	held         bool
	sent         int
	began, ended shm.Time
}

func (l *loop) useRing() {
	if err := l.batch.calls.UseRing(); err != nil && l.index == 0 {
		slog.Info("io_uring is not available, so each socket costs a system call", "reason", err)
	}
}

// readAhead reads the idle connections that have input and nothing else to report.
func (l *loop) readAhead(round []unix.EpollEvent) {
	for part := range slices.Chunk(round, socketbatch.Size) {
		b := &l.batch
		b.readers = b.readers[:0]
		for i := range part {
			event := &part[i]
			if c, ok := l.watchers[event.Fd].(*conn); ok && event.Events&^unix.EPOLLOUT == unix.EPOLLIN && c.awaitsRequest() {
				c.kernel.BeforeRead()
				b.calls.Receive(c.fd, b.buffers[len(b.readers)][:])
				b.readers = append(b.readers, event)
			}
		}
		for i, call := range b.calls.Run() {
			if event := b.readers[i]; call.Bytes > 0 {
				c := l.watchers[event.Fd].(*conn)
				c.in.Append(c.got(b.buffers[i][:], call.Bytes))
				event.Events &^= unix.EPOLLIN
			}
		}
	}
}

func (c *conn) awaitsRequest() bool {
	return c.phase == serving && c.exchange == nil && c.in.Len() == 0 && c.out.Len() == 0
}

// hold reports whether a frame is a small, whole reply after which the connection
// stays open. It is then left to sendHeld, which must come before the ring is released.
func (l *loop) hold(x *exchange, frame protocol.Frame) bool {
	if size := len(frame.Payload); frame.Flags != protocol.FlagEnd || size == 0 || size > maxHeldReply ||
		x.conn == nil || x.conn.out.Len() > 0 || x.uncredited > 0 || !x.upload.body.Done() {
		return false
	}
	x.early.held = true
	if l.batch.replies = append(l.batch.replies, heldReply{x, frame.Payload}); len(l.batch.replies) == socketbatch.Size {
		l.sendHeld()
	}
	return true
}

func (l *loop) sendHeld() {
	b := &l.batch
	if len(b.replies) == 0 {
		return
	}
	for _, r := range b.replies {
		b.calls.Send(r.exchange.conn.fd, r.bytes)
	}
	at, calls, each := l.stamp, b.calls.Run(), time.Duration(0)
	if l.recorder != nil {
		each = time.Duration(l.readClock()-at) / time.Duration(len(calls))
	}
	for i, r := range b.replies {
		r.exchange.early = earlyWrite{held: true, sent: calls[i].Bytes, began: at, ended: at + shm.Time(each)}
		at += shm.Time(each)
		_ = r.exchange.reply(l.gathered.reset().add(r.bytes), protocol.FlagEnd) // it is within its credit
	}
	b.replies = b.replies[:0]
}
