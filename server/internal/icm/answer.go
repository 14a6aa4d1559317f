package icm

import (
	"net/http"
	"strconv"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/http1"
)

// answer is a reply that the ICM gives itself.
type answer struct {
	status    int
	text      string
	headOnly  bool
	keepAlive bool
}

func (l *loop) countFailure(status int) {
	switch status {
	case http.StatusServiceUnavailable:
		l.count(counters.Refused, 1)
	case http.StatusBadGateway:
		l.count(counters.BadGateway, 1)
	case http.StatusNotFound:
		l.count(counters.Unrouted, 1)
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
	default:
		l.count(counters.Malformed, 1)
	}
}

// fail ends the connection with an error reply, or cuts it if a reply has begun.
func (c *conn) fail(status int, reason string) { c.answerInstead(answer{status: status, text: reason}) }

// decline refuses a request that is not at fault, and keeps the connection if it can:
// under overload, a new one for each refusal would add to the load.
func (c *conn) decline(status int, reason string) {
	m := c.loop.icm
	c.progressed = true
	c.answerInstead(answer{status: status, text: reason, keepAlive: c.exchange.reusable && !m.unready.Load() && !m.draining.Load()})
	c.loop.resumeLater(c.fd)
}

func (c *conn) answerInstead(a answer) {
	l, x, status := c.loop, c.exchange, a.status
	l.countFailure(status)
	if x != nil && x.replyBegun {
		c.reset()
		return
	}
	a.headOnly = x != nil && x.isHead
	reply := c.compose(a)
	if x == nil {
		l.logRefusal(c.remote, status, len(reply))
	} else {
		x.log.status, x.log.bytes = status, int64(len(reply))
		x.abandon()
	}
	c.write(l.gathered.reset().add(reply))
}

// answerCheck answers a liveness or readiness check, which needs no slot.
func (c *conn) answerCheck(r *http1.Request, headLength, status int, text string) {
	keepAlive := r.ContentLength == 0 && persistent(r)
	reply := answer{status: status, text: text, headOnly: string(r.Method) == http.MethodHead, keepAlive: keepAlive}
	c.kernelDelays(headLength, c.loop.readClock()) // for the listing of connections
	c.in.Discard(headLength)
	c.write(c.loop.gathered.reset().add(c.compose(reply)))
}

func persistent(r *http1.Request) bool {
	return r.Minor > 0 && r.Options&(protocol.HTTPWantsClose|protocol.HTTPMustClose) == 0
}

// compose returns the bytes of an answer, in the loop's buffer.
func (c *conn) compose(a answer) []byte {
	l := c.loop
	b := l.composed[:0]
	b = append(b, "HTTP/1.1 "...)
	b = append(strconv.AppendInt(b, int64(a.status), 10), ' ')
	b = append(b, http.StatusText(a.status)...)
	b = l.date.Append(append(b, "\r\nDate: "...), time.Now())
	b = append(b, "\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\nContent-Length: "...)
	b = strconv.AppendInt(b, int64(len(a.text)+1), 10)
	if a.status == http.StatusServiceUnavailable {
		b = append(b, "\r\nRetry-After: 1"...)
	}
	if !a.keepAlive {
		b = append(b, "\r\nConnection: close"...)
		c.phase = closing
	}
	b = append(b, "\r\n\r\n"...)
	if !a.headOnly {
		b = append(append(b, a.text...), '\n')
	}
	l.composed = b
	return b
}
