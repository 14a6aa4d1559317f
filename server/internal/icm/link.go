package icm

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/shm"
)

// batchesPerTurn bounds how long a busy worker keeps the loop from its sockets.
const batchesPerTurn = 4

type linkState uint8

const (
	linkOpen     linkState = iota
	linkRetiring           // takes no new requests
	linkRetired            // and the worker has been told
	linkBroken             // is neither read nor written until the worker has exited
)

// link is a loop's pair of rings to one worker. Nothing read from it is trusted.
type link struct {
	*control.Link
	loop   *loop
	worker int
	name   string          // the worker's
	series *latency.Series // of its latest reply
	state  linkState

	streams   []*exchange
	unused    []uint32
	serial    uint32
	abandoned int  // exchanges whose handler runs on without a client
	timed     int  // exchanges whose queue has a timeout
	nextStuck tick // the earliest that the controller is told of one again

	blocked    []uint32 // streams waiting for room, in order
	unblocking bool
	unwoken    bool
}

func (l *loop) attach(worker int, name string, files []int) {
	shared, err := control.OpenLink(files, shm.ICMSide)
	if err != nil {
		l.reportBroken(worker, err)
		return
	}
	k := &link{Link: shared, loop: l, worker: worker, name: name}
	l.links[worker] = k
	if err := errors.Join(l.watchInput(int(k.Bell), k), l.watchSocket(k.Sockets, k)); err != nil {
		k.fail(err)
	}
}

func (l *loop) reportBroken(worker int, err error) {
	l.icm.scheduler.Withdraw(worker)
	go l.icm.tell(control.Message{Kind: control.Broken, Peer: worker, Reason: err.Error()})
}

func (k *link) fail(err error) {
	if k.state != linkBroken {
		k.state = linkBroken
		k.loop.reportBroken(k.worker, err)
	}
}

func (l *loop) retire(worker int) {
	if k := l.links[worker]; k != nil && k.state == linkOpen {
		k.state = linkRetiring
		k.unblock()
	}
}

// detach settles the requests of a worker that has exited.
func (l *loop) detach(worker int) {
	k := l.links[worker]
	if k == nil {
		return
	}
	delete(l.links, worker)
	k.receive() // replies that it finished still count
	k.state = linkBroken
	// Newest first, because each goes to the front of the queue.
	orphans := slices.DeleteFunc(slices.Clone(k.streams), func(x *exchange) bool { return x == nil })
	slices.SortFunc(orphans, func(a, b *exchange) int { return int(int32(b.serial - a.serial)) })
	for _, x := range orphans {
		x.workerDied()
	}
	l.unwatch(int(k.Bell))
	l.unwatch(k.Sockets)
	k.Close()
}

// open gives an exchange a stream, unless there is none left.
func (k *link) open(x *exchange) bool {
	switch last := len(k.unused) - 1; {
	case last >= 0:
		x.stream, k.unused = k.unused[last], k.unused[:last]
		k.streams[x.stream] = x
	case len(k.streams) < k.Streams():
		x.stream, k.streams = uint32(len(k.streams)), append(k.streams, x)
	default:
		return false
	}
	k.serial = max(k.serial+1, 1) // an unused mark is 0
	x.link, x.serial, x.workerName = k, k.serial, k.name
	if x.place.Timeout > 0 {
		k.timed++
	}
	k.loop.count(counters.Active, 1)
	return true
}

func (k *link) release(x *exchange) {
	if x.abandonedAt != 0 {
		k.abandoned--
	}
	if x.place.Timeout > 0 {
		k.timed--
	}
	k.streams[x.stream], k.unused = nil, append(k.unused, x.stream)
	k.loop.count(counters.Active, -1)
}

// reserve returns room for a frame, or lines the exchange up for it.
func (k *link) reserve(x *exchange, payload int) ([]byte, bool) {
	if k.state != linkBroken && (len(k.blocked) == 0 || k.unblocking) {
		if room, ok := k.findRoom(payload); ok {
			return room, true
		}
	}
	k.block(x)
	return nil, false
}

func (k *link) findRoom(payload int) ([]byte, bool) {
	room, err := k.Out.Reserve(protocol.HeaderSize + payload)
	if err != nil && !errors.Is(err, shm.ErrFull) {
		k.fail(err)
	}
	return room, err == nil
}

func (k *link) block(x *exchange) {
	if !x.blocked {
		x.blocked, k.blocked = true, append(k.blocked, x.stream)
	}
}

func (k *link) commit(room []byte, header protocol.Header, payload int) {
	header.Put(room, payload)
	k.Out.Commit(protocol.HeaderSize + payload)
	if !k.unwoken {
		k.unwoken = true
		k.loop.unwoken = append(k.loop.unwoken, k)
	}
}

func (k *link) wake() {
	if k.unwoken = false; k.state != linkBroken {
		k.Out.Wake()
	}
}

// unblock serves the exchanges that wait for room, until one has to wait again.
func (k *link) unblock() {
	k.unblocking = true
	served := 0
	for waiting := len(k.blocked); served < waiting && len(k.blocked) == waiting; served++ {
		if x := k.streams[k.blocked[served]]; x != nil && x.blocked {
			x.blocked = false
			x.resume()
		}
	}
	k.unblocking = false
	if served == len(k.blocked) {
		k.blocked = k.blocked[:0]
	} else {
		k.blocked = k.blocked[served:]
	}
	if k.state == linkRetiring && len(k.blocked) == 0 {
		if room, ok := k.findRoom(0); ok {
			k.commit(room, protocol.Header{Type: protocol.TypeHTTPDrain}, 0)
			k.state = linkRetired
		}
	}
}

func (x *exchange) resume() {
	if x.origin != nil {
		x.origin.proceed(x)
	} else {
		x.pump()
	}
}

func (k *link) ready(events) {
	for range batchesPerTurn {
		if k.receive(); k.state == linkBroken {
			return
		}
		k.unblock()
		if k.In.Sleep() {
			return
		}
	}
	k.loop.resumeLater(int(k.Bell))
}

// receive handles the frames that are in the ring now.
func (k *link) receive() {
	if k.state == linkBroken {
		return
	}
	batch, err := k.In.Peek()
	if len(batch) > 0 && k.loop.recorder != nil {
		k.loop.readClock()
	}
	for rest := batch; err == nil && len(rest) > 0; {
		rest, err = k.handleFrame(rest)
	}
	if k.loop.sendHeld(); err != nil {
		k.fail(err)
	} else if len(batch) > 0 {
		k.In.Release(len(batch))
	}
}

func comesFromWorkers(kind protocol.Type) bool {
	return kind == protocol.TypeHTTPReply || kind == protocol.TypeLinkTimes || kind == protocol.TypeHTTPCredit || kind == protocol.TypeHTTPHijack
}

func (k *link) handleFrame(batch []byte) ([]byte, error) {
	frame, rest, err := control.NextFrame(batch)
	if err != nil || !comesFromWorkers(frame.Type) {
		return rest, err
	}
	if int(frame.Stream) >= len(k.streams) || k.streams[frame.Stream] == nil || !k.streams[frame.Stream].requestSent() || k.streams[frame.Stream].early.held {
		return nil, fmt.Errorf("a frame for stream %d, which is not open", frame.Stream)
	}
	x := k.streams[frame.Stream]
	if frame.Type == protocol.TypeLinkTimes {
		x.stamps.report(frame.Payload)
		return rest, nil
	}
	// Whatever the mark says, it has been taken. A last frame frees the request anyway, and seldom needs its label.
	if frame.Type != protocol.TypeHTTPReply || !frame.Flags.Has(protocol.FlagEnd) {
		x.keepLabel()
		x.request.Reset()
	}
	switch frame.Type {
	case protocol.TypeHTTPReply:
		if k.loop.hold(x, frame) {
			return rest, nil
		}
		data, flags, rest := k.gatherReply(frame, rest)
		if err = x.reply(data, flags); err != nil {
			x.request.Reset()
		}
		return rest, err
	case protocol.TypeHTTPCredit:
		err = x.addCredit(frame.Payload)
	default:
		c := x.conn
		if x.beginHijack(); c != nil {
			c.advance()
		}
		return rest, nil
	}
	x.resume()
	return rest, err
}

// gatherReply joins the frames that continue a reply, to save system calls.
func (k *link) gatherReply(first protocol.Frame, rest []byte) (*gather, protocol.Flags, []byte) {
	data, flags := k.loop.gathered.reset().add(first.Payload), first.Flags
	for len(rest) > 0 && !data.full() && !flags.Has(protocol.FlagEnd|protocol.FlagInterim) {
		next, after, err := control.NextFrame(rest)
		if err == nil && next.Type == protocol.TypeLinkTimes && next.Stream == first.Stream {
			k.streams[first.Stream].stamps.report(next.Payload)
			rest = after
			continue
		}
		if err != nil || next.Type != first.Type || next.Stream != first.Stream || next.Flags.Has(protocol.FlagInterim|protocol.FlagFailed) {
			break
		}
		data.add(next.Payload)
		flags, rest = flags|next.Flags, after
	}
	return data, flags, rest
}

func (k *link) tick() {
	if len(k.blocked) > 0 && k.state != linkBroken {
		k.unblock() // nothing announces that descriptors may be sent again
	}
	if k.timed > 0 {
		k.endOverdue()
	}
	if k.abandoned == 0 || k.loop.now < k.nextStuck {
		return
	}
	patience := k.loop.limits.timeouts[waitReply]
	stuck := slices.ContainsFunc(k.streams, func(x *exchange) bool {
		return x != nil && x.abandonedAt != 0 && k.loop.now-x.abandonedAt >= patience
	})
	if stuck {
		k.nextStuck = k.loop.now + min(patience, ticks(time.Minute)) // its successor may fail to start
		go k.loop.icm.tell(control.Message{Kind: control.Stuck, Peer: k.worker})
	}
}
