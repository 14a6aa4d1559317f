package icm

import (
	"bytes"
	"cmp"
	"math"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/schedule"
	"github.com/weft/weft/shm"
)

// This file splits the time of each exchange into stages. The worker says how long it held the
// request, and the rest between the slot and the reply was spent in the rings.

// maxDepartures bounds the replies of one connection that are timed until its socket has taken them.
const maxDepartures = 1024

// stamps is what has been measured of an exchange.
type stamps struct {
	split latency.Split
	mark  shm.Time // when its present stage began
	// worker is from the latest TypeLinkTimes, if reported.
	worker            protocol.LinkTimes
	running, reported bool
	admitted          bool            // it has waited for a slot or had one
	outcome           latency.Outcome // of a call
}

func (s *stamps) begin(now shm.Time) {
	s.running, s.mark = true, now
	s.split[latency.Network], s.split[latency.KernelWait] = latency.Unknown, latency.Unknown
}

// timeRequest also lets the kernel's listing know the request, which it does even if stages are not timed.
func (c *conn) timeRequest(x *exchange, headLength int) {
	if l := c.loop; l.recorder != nil {
		x.stamps.begin(l.shareClock())
		x.stamps.arrive(c.kernelDelays(headLength, l.stamp))
	} else if kernelwatch.Installed() != nil {
		c.kernelDelays(headLength, l.shareClock())
	}
}

// timeInput is for a call that is complete. All that one read brought share its stamp.
func (c *callConn) timeInput(x *exchange) {
	if l := c.loop; x.stamps.running {
		x.stamps.arrive(c.kernelDelays(l.stamp))
		x.stamps.charge(latency.Network, l.stamp)
	} else if kernelwatch.Installed() != nil {
		c.kernelDelays(l.readClock())
	}
}

// arrive takes what the request met with before it was read.
func (s *stamps) arrive(delays kernelwatch.Delays) {
	if delays.HasNetwork {
		s.split[latency.Network] = delays.Network
	}
	if delays.HasKernelWait {
		s.split[latency.KernelWait] = delays.KernelWait
	}
}

func (s *stamps) report(payload []byte) { s.reported = s.worker.Decode(payload) }

// add makes an unknown stage known only with a time to show.
func (s *stamps) add(stage latency.Stage, took time.Duration) {
	if took > 0 {
		s.split[stage] = max(s.split[stage], 0) + took
	}
}

// charge ends the present stage.
func (s *stamps) charge(stage latency.Stage, now shm.Time) {
	s.add(stage, time.Duration(now-s.mark))
	s.mark = now
}

// chargeNow does nothing for an exchange that is not being timed.
func (x *exchange) chargeNow(stage latency.Stage) {
	if x.stamps.running {
		x.stamps.charge(stage, x.loop.readClock())
	}
}

// chargeWorker divides the time since the slot, of which the worker can claim no more than there is.
func (s *stamps) chargeWorker(now shm.Time) {
	if !s.reported {
		s.charge(latency.Handler, now)
		s.split[latency.Ring], s.split[latency.LockWait] = cmp.Or(s.split[latency.Ring], latency.Unknown), latency.Unknown
		return
	}
	held := min(s.worker.Held, time.Duration(now-s.mark))
	s.charge(latency.Ring, now-shm.Time(held))
	credit := min(s.worker.Credit, held)
	body := min(s.worker.Body, held-credit)
	s.add(latency.Network, body)
	s.split[latency.WriteOut], s.split[latency.Handler], s.mark = credit, held-credit-body, now
	s.split[latency.LockWait] = min(s.worker.Locks, s.split[latency.Handler])
}

// departure is a request whose stages are complete, but for the end of its write-out.
type departure struct {
	split   latency.Split
	since   shm.Time
	series  *latency.Series
	place   *schedule.Place
	worker  string
	number  uint64
	caller  string
	status  int
	outcome latency.Outcome
	label   label

	unsent int // bytes that its socket has yet to take
	rank   int // among the socket's departures, from the oldest
	next   *departure
}

// timeReply follows the delivery of a reply's last frame, which the loop saw in the ring at its latest stamp.
// origin is nil if the client had left.
func (x *exchange) timeReply(origin origin, size int) {
	l, s := x.loop, &x.stamps
	if !s.running {
		return
	}
	var client *socket
	switch c := origin.(type) {
	case *conn:
		client = &c.socket
	case *callConn:
		if c.full || size >= batchSize { // the others share a write that is still to come
			client = &c.socket
		}
	}
	if x.early.held {
		s.chargeWorker(x.early.began)
		s.charge(latency.WriteOut, x.early.ended)
	} else if s.chargeWorker(l.stamp); client != nil {
		s.charge(latency.WriteOut, l.readClock())
	}
	if client == nil || client.out.Len() == 0 || client.departures != nil && client.departures.rank >= maxDepartures {
		x.record()
		return
	}
	d := l.spareDepartures.get()
	x.describe(d)
	if d.unsent, d.next = client.out.Len(), client.departures; d.next != nil {
		d.rank = d.next.rank + 1
	}
	client.departures, s.running = d, false
}

// timeStream ends the timing where a stream begins, since it lasts as long as its client likes.
func (x *exchange) timeStream() {
	if x.stamps.running {
		x.stamps.chargeWorker(x.loop.stamp)
		x.record()
	}
}

// timeDeath is for an exchange whose worker has exited.
func (x *exchange) timeDeath(untaken bool) {
	if untaken {
		x.chargeNow(latency.Ring)
	} else if x.stamps.running {
		x.stamps.chargeWorker(x.loop.readClock())
	}
}

// timeUnanswered records an exchange that ends without a worker's last frame.
func (x *exchange) timeUnanswered() {
	if x.stamps.running {
		x.record()
	}
}

func beginsEventStream(data *gather) bool {
	if data.count == 0 {
		return false
	}
	head, _, _ := bytes.Cut(data.piece(0), []byte("\r\n\r\n"))
	return bytes.Contains(head, []byte("\r\nContent-Type: text/event-stream"))
}

func (x *exchange) series() *latency.Series {
	k := x.link
	if k == nil {
		return x.loop.recorder.Series(x.place.App)
	}
	if k.series == nil || k.series.App != x.place.App {
		k.series = x.loop.recorder.Series(x.place.App)
	}
	return k.series
}

func (x *exchange) outcome() latency.Outcome {
	if x.isCall() {
		return x.stamps.outcome
	}
	return latency.OutcomeOf(x.log.status)
}

// record leaves out what belongs to no application, and only counts what was refused at once.
func (x *exchange) record() {
	l, s := x.loop, &x.stamps
	if s.running = false; x.place == nil {
		return
	}
	series := x.series()
	if series.Count(x.outcome()); !s.admitted {
		return
	}
	if s.split.Sum(); series.Record(&s.split, s.mark) {
		d := l.spareDepartures.get()
		x.describe(d)
		d.note()
		l.spareDepartures.put(d)
	}
}

func (x *exchange) describe(d *departure) {
	x.keepLabel()
	*d = departure{
		split: x.stamps.split, since: x.stamps.mark, series: x.series(), place: x.place, worker: x.workerName, number: x.loop.publicID(x),
		caller: x.call.caller, status: x.log.status, outcome: x.outcome(), label: append(d.label[:0], x.label...),
	}
}

func (d *departure) note() {
	r := d.label.decode()
	subject := latency.Subject{
		Number: d.number, Method: r.Method, Host: r.Host, Path: r.Target, Client: cmp.Or(d.caller, r.Remote),
		Queue: d.place.Queue.Name, Worker: d.worker, Status: d.status, Outcome: d.outcome,
	}
	for name, value, rest, ok := protocol.CutHTTPField(r.Fields); ok; name, value, rest, ok = protocol.CutHTTPField(rest) {
		if name == traceField {
			subject.TraceID = protocol.ParseTrace(value).ID()
		} else {
			subject.RequestID = value
		}
	}
	d.series.Note(subject, &d.split, d.since, time.Now())
}

// took records the replies whose last bytes are among those that the socket has just taken.
func (s *socket) took(sent int) {
	if s.departures == nil {
		return
	}
	l, waiting := s.loop, 0
	at := &s.departures // the newest is first
	for ; *at != nil && (*at).unsent > sent; at = &(*at).next {
		(*at).unsent -= sent
		waiting++
	}
	now := l.readClock()
	for d := *at; d != nil; d = *at {
		*at, d.split[latency.WriteOut], d.since = d.next, d.split[latency.WriteOut]+time.Duration(now-d.since), now
		d.series.Count(d.outcome)
		if d.split.Sum(); d.series.Record(&d.split, now) {
			d.note()
		}
		l.spareDepartures.put(d)
	}
	if waiting > 0 {
		s.departures.rank = waiting - 1
	}
}

// dropDepartures is for a socket that closes.
func (s *socket) dropDepartures() { s.took(math.MaxInt) }
