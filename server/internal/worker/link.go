//go:build linux

package worker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/shm"
)

// link is a worker's pair of rings to one event loop. One goroutine reads it
// and never waits for a handler; handlers take turns to write it.
type link struct {
	*control.Link
	worker  *worker
	icm     int
	timed   bool     // the ICM wants the times of each exchange
	bell    *os.File // Bell, in Go's poller
	reader  sync.WaitGroup
	drained atomic.Bool
	runners runQueue

	partial map[uint32][]byte // requests that span frames; the reader's own

	mu      sync.Mutex
	room    sync.Cond // the doorbell rang, so the reply ring may have room
	streams []*exchange
	closed  bool
}

func openLink(w *worker, icm int, files []int) (*link, error) {
	shared, err := control.OpenLink(files, shm.WorkerSide)
	if err != nil {
		return nil, err
	}
	bell, err := unix.FcntlInt(uintptr(shared.Bell), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	k := &link{Link: shared, worker: w, icm: icm, bell: os.NewFile(uintptr(bell), "doorbell"), partial: map[uint32][]byte{}}
	k.room.L, k.runners.link = &k.mu, k
	return k, nil
}

func (k *link) listen() {
	poller, err := k.bell.SyscallConn()
	if err != nil {
		return
	}
	// Read calls this at every ring, until close ends it with an error.
	_ = poller.Read(func(uintptr) bool {
		for {
			if err := k.receive(); err != nil {
				Die(fmt.Errorf("the link to the ICM is corrupt: %w", err))
			}
			if k.In.Sleep() {
				return false
			}
		}
	})
}

func (k *link) receive() error {
	batch, err := k.In.Peek()
	var arrived exchangeList
	for rest := batch; err == nil && len(rest) > 0; {
		var frame protocol.Frame
		if frame, rest, err = control.NextFrame(rest); err == nil {
			err = k.handle(frame, &arrived)
		}
	}
	k.awaitWriter() // one that found the ring full is then in Wait
	k.room.Broadcast()
	if len(batch) > 0 {
		k.In.Release(len(batch))
	}
	k.runners.push(arrived)
	return err
}

func (k *link) handle(frame protocol.Frame, arrived *exchangeList) error {
	if int(frame.Stream) >= k.Streams() && frame.Type.Known() {
		return fmt.Errorf("stream %d is out of range", frame.Stream)
	}
	if frame.Type == protocol.TypeHTTPRequest || frame.Type == protocol.TypeLinkCall {
		return k.begin(frame, arrived)
	}
	switch x := k.lookup(frame.Stream); {
	case frame.Type == protocol.TypeHTTPDrain:
		k.drained.Store(true)
	case frame.Type == protocol.TypeHTTPHijack:
		k.receiveSocket(x)
	case x == nil: // sent before the ICM saw the stream end
	case frame.Type == protocol.TypeHTTPBody:
		x.body.add(frame.Payload)
	case frame.Type == protocol.TypeHTTPBodyEnd:
		x.body.end(frame.Payload, frame.Flags.Has(protocol.FlagTruncated))
	case frame.Type == protocol.TypeHTTPCredit && len(frame.Payload) >= 4:
		x.addCredit(int(binary.LittleEndian.Uint32(frame.Payload)))
	case frame.Type == protocol.TypeHTTPCancel && frame.Flags.Has(protocol.FlagGone):
		x.cancel(errClientGone)
	case frame.Type == protocol.TypeHTTPCancel:
		x.cancel(nil)
	}
	return nil
}

func (k *link) lookup(stream uint32) *exchange {
	k.mu.Lock()
	defer k.mu.Unlock()
	if int(stream) < len(k.streams) {
		return k.streams[stream]
	}
	return nil
}

// awaitWriter returns once the goroutine that is writing the link, if any, has let go.
func (k *link) awaitWriter() {
	k.mu.Lock()
	defer k.mu.Unlock()
}

// begin allocates outside the lock, since the collector may make it wait.
func (k *link) begin(frame protocol.Frame, arrived *exchangeList) error {
	payload := frame.Payload
	start, continues := k.partial[frame.Stream]
	if continues || frame.Flags.Has(protocol.FlagMore) {
		if !continues && frame.Type == protocol.TypeLinkCall {
			start = wire.Unzeroed(protocol.LinkCallLength(payload))
		}
		payload = append(start, payload...)
		if frame.Flags.Has(protocol.FlagMore) {
			k.partial[frame.Stream] = payload
			return nil
		}
		delete(k.partial, frame.Stream)
	}
	x := newExchange(k, frame.Stream)
	var err error
	if frame.Type == protocol.TypeLinkCall {
		err = x.decodeCall(payload, continues)
	} else {
		err = x.decodeRequest(payload)
	}
	if err != nil {
		return err
	}
	k.mu.Lock()
	for int(frame.Stream) >= len(k.streams) {
		k.streams = append(k.streams, nil)
	}
	k.streams[frame.Stream] = x
	k.mu.Unlock()
	k.worker.counters[counters.Active].Add(1)
	arrived.push(x)
	return nil
}

// reserve locks the link and returns room for the payload of one of x's frames.
// If it succeeds, commit must follow, with the same flags.
func (k *link) reserve(x *exchange, flags protocol.Flags, size int) (room []byte, ok bool) {
	before := k.timesSize(flags)
	k.mu.Lock()
	// Once a stream has ended, its number may belong to another request.
	for !k.closed && k.streams[x.stream] == x {
		room, err := k.Out.Reserve(before + protocol.HeaderSize + size)
		if err == nil {
			if before > 0 {
				x.putTimes(room)
			}
			return room[before:], true
		}
		if !errors.Is(err, shm.ErrFull) {
			Die(fmt.Errorf("the link to the ICM is corrupt: %w", err))
		}
		k.Out.Wake()
		began := clock()
		k.room.Wait()
		x.times.waited().ring.addSince(began)
	}
	k.mu.Unlock()
	return nil, false
}

func (k *link) commit(room []byte, header protocol.Header) {
	header.Put(room, len(room)-protocol.HeaderSize)
	k.Out.Commit(k.timesSize(header.Flags) + len(room))
	if rang := k.Out.Wake(); header.Flags.Has(protocol.FlagEnd) {
		if rang {
			k.streams[header.Stream].times.ended = 0 // the ICM may have had the processor since
		}
		k.streams[header.Stream] = nil
	}
	k.mu.Unlock()
}

// send sends a small frame, unless the stream is over.
func (k *link) send(x *exchange, kind protocol.Type, flags protocol.Flags, payload []byte) {
	if room, ok := k.reserve(x, flags, len(payload)); ok {
		copy(room[protocol.HeaderSize:], payload)
		k.commit(room, protocol.Header{Type: kind, Flags: flags, Stream: x.stream})
	}
}

func (k *link) cancelAll() {
	k.mu.Lock()
	open := slices.Clone(k.streams)
	k.mu.Unlock()
	for _, x := range open {
		if x != nil && x.hijacked.Load() == nil {
			x.cancel(errClientGone)
		}
	}
}

// close is for a link whose ICM has exited. Hijacked connections live on.
func (k *link) close() {
	k.bell.Close()
	k.reader.Wait()
	if err := k.receive(); err != nil {
		k.worker.errorLog().Printf("weft: the last frames of an ICM that exited are corrupt: %v", err)
	}
	k.runners.close()
	k.mu.Lock()
	k.closed = true
	k.Close()
	k.mu.Unlock()
	k.room.Broadcast()
	k.cancelAll()
}
