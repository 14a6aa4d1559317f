package icm

import (
	"errors"
	"net/http"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/routing"
	"github.com/weft/weft/server/internal/schedule"
)

// newExchange returns one whose client is origin.
func (l *loop) newExchange(origin origin) *exchange {
	x := l.spareExchanges.get()
	l.exchanges++
	*x = exchange{loop: l, origin: origin, id: l.exchanges, arrived: l.now, log: x.log.reset(), label: x.label[:0]}
	return x
}

func (x *exchange) turn() uint32 { return uint32(x.id) }

func (x *exchange) seekSlot() {
	lane := x.place.Lane
	if slot := x.takeSlot(); slot != nil {
		x.start(slot)
	} else if refusal := lane.Enter(&x.ticket, x, x.place.Priority(x.call.caller)); refusal == admission.Admitted {
		x.setQueued(true)
	} else {
		x.turnDown(refusal)
	}
}

func (x *exchange) turnDown(refusal admission.Refusal) {
	if refusal == admission.Expired {
		x.loop.count(counters.TimedOut, 1)
	}
	if x.conn == nil || refusal == admission.Full || refusal == admission.Expired {
		x.origin.refuse(x, http.StatusServiceUnavailable, refusal.String())
	} else {
		x.conn.decline(http.StatusServiceUnavailable, refusal.String())
	}
}

func (x *exchange) setQueued(queued bool) {
	if x.queued, x.stamps.admitted = queued, true; queued {
		x.loop.count(counters.Queued, 1)
	} else {
		x.chargeNow(latency.Queue)
		x.loop.count(counters.Queued, -1)
	}
}

// verdict ends a wait, with a slot or a refusal.
type verdict struct {
	exchange *exchange
	slot     *admission.Offer
	refusal  admission.Refusal
}

// Granted implements admission.Waiter.
func (x *exchange) Granted(slot *admission.Offer) {
	x.loop.mailVerdict(verdict{exchange: x, slot: slot})
}

// Refused implements admission.Waiter.
func (x *exchange) Refused(refusal admission.Refusal) {
	x.loop.mailVerdict(verdict{exchange: x, refusal: refusal})
}

func (l *loop) mailVerdict(v verdict) {
	l.deliver(func(m *mail) { m.verdicts = append(m.verdicts, v) })
}

func (v verdict) carryOut() {
	x := v.exchange
	switch x.setQueued(false); {
	case x.origin == nil:
		x.slot = v.slot
		x.releaseSlot()
		x.free()
	case v.slot == nil:
		x.turnDown(v.refusal)
	default:
		if x.start(v.slot); x.origin != nil {
			x.origin.proceed(x)
		}
	}
}

// start gives the exchange a stream on the link of the slot's worker. The
// connection's next step sends the request.
func (x *exchange) start(slot *admission.Offer) {
	switch k := x.loop.links[slot.Worker]; {
	case k == nil || k.state != linkOpen: // the worker was withdrawn after the slot was chosen
		slot.Release()
		x.requeue()
	case !k.open(x):
		slot.Release()
		x.origin.refuse(x, http.StatusServiceUnavailable, "the worker has as many requests as it can hold")
	default:
		x.slot, x.started, x.stamps.admitted = slot, x.loop.now, true
		x.attempts++
		protocol.SetHTTPSerial(x.request.Bytes(), x.serial)
	}
}

func (x *exchange) requeue() {
	if place, err := x.locate(); err == nil {
		x.place = place
	} else if !x.place.Lane.Staffed() {
		x.origin.misplace(x, err)
		return
	}
	x.place.Lane.Return(&x.ticket, x)
	x.setQueued(true)
}

// locate looks up the place of an exchange that no worker has answered.
func (x *exchange) locate() (*schedule.Place, error) {
	if x.isCall() {
		return x.loop.placeCall(x.function(), x.turn())
	}
	r := x.head()
	return x.loop.plan.Request(r.Method, r.Target, r.Host, x.turn())
}

func (x *exchange) head() (r protocol.HTTPRequest[[]byte]) {
	_, _ = r.Decode(x.request.Bytes()) // our own encoding
	return r
}

func (x *exchange) function() []byte {
	var head protocol.CallHead[[]byte]
	_, _, call, _ := protocol.CutLinkCall(x.request.Bytes()) // both were checked when it arrived
	_, _ = head.Decode(call)
	return head.Function
}

func (c *conn) misplace(_ *exchange, err error) {
	switch {
	case errors.Is(err, routing.ErrNoRoute):
		c.decline(http.StatusNotFound, err.Error())
	case errors.Is(err, routing.ErrAmbiguous):
		c.decline(http.StatusBadRequest, err.Error())
	default:
		c.decline(http.StatusServiceUnavailable, err.Error())
	}
}

// queued lists the exchanges that wait for a slot.
func (l *loop) queued() (waiting []*exchange) {
	if l.counters[counters.Queued].Load() == 0 {
		return nil
	}
	add := func(x *exchange) {
		if x != nil && x.queued {
			waiting = append(waiting, x)
		}
	}
	each(l, func(c *conn) { add(c.exchange) })
	each(l, func(c *callConn) { c.eachCall(add) })
	return waiting
}

// refuseQueued refuses the waiting exchanges that meet a condition, because the instance stops.
func (l *loop) refuseQueued(condition func(*exchange) bool) {
	for _, x := range l.queued() {
		if x.origin != nil && condition(x) {
			x.origin.refuse(x, http.StatusServiceUnavailable, stoppingText)
		}
	}
}

// cutShort reports whether the client has ended the handler's context. A reply then says nothing of the handler's health.
func (x *exchange) cutShort() bool {
	if x.conn != nil {
		return x.conn.peerClosed
	}
	return x.call.overdue()
}

// endOverdue gives up on the exchanges that have run for longer than their queue allows.
func (k *link) endOverdue() {
	for _, x := range k.streams {
		if x == nil || x.origin == nil || x.isStream || x.place.Timeout == 0 {
			continue
		}
		// A slow client must not be able to trip a queue, even if it hurries at the end.
		x.slowClient = x.slowClient || x.upload.starved || x.origin.unsent(x) > 0
		if k.loop.now-x.started < ticks(x.place.Timeout) {
			continue
		}
		if !x.slowClient {
			x.place.Queue.TimedOut()
		}
		k.loop.count(counters.TimedOut, 1)
		x.origin.refuse(x, http.StatusGatewayTimeout, "it ran for longer than the timeout of its queue")
	}
}
