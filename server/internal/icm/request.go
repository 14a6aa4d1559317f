package icm

import (
	"bytes"
	"net/http"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/http1"
)

// maxInlineBody is how much of a body travels with its head. The rest waits
// until the handler asks, so a request that no worker took can be sent again.
const maxInlineBody = readSize

const (
	stoppingText = "the server is stopping"
	longHeadText = "the request's head is too long"
	slowHeadText = "the request's head took too long"
)

// parse reports whether it made anything of the input.
func (c *conn) parse() bool {
	if c.phase == greeting {
		return c.readProxyHeader()
	}
	if blank := http1.SkipEmptyLines(c.in.Bytes()); blank > 0 {
		c.in.Discard(blank)
		return true
	}
	input := c.in.Bytes()
	length := http1.HeadLength(input, c.searched)
	switch limit := c.loop.limits.maxHeaderBytes; {
	case length > limit || length == 0 && len(input) > limit:
		c.fail(http.StatusRequestHeaderFieldsTooLarge, longHeadText)
	case !c.used && http1.CannotBeRequest(input):
		c.fail(http.StatusBadRequest, "this is not HTTP; TLS ends at the proxy, and a PROXY header needs proxy_from")
	case length == 0:
		if c.searched == 0 {
			c.headBegan = c.loop.now
		}
		c.searched = len(input)
		return false
	default:
		c.searched, c.used, c.progressed = 0, true, true
		c.serve(input[:length])
		c.headBegan = 0
	}
	return true
}

func (c *conn) serve(head []byte) {
	l, m := c.loop, c.loop.icm
	if err := l.parser.Parse(head); err != nil {
		if bytes.HasPrefix(head, []byte("PROXY ")) {
			err = &http1.Error{Status: http.StatusBadRequest, Reason: "a PROXY header from an address that is not in proxy_from"}
		}
		c.fail(err.Status, err.Reason)
		return
	}
	r := &l.parser.Request
	stopping := m.unready.Load() || m.draining.Load()
	if stopping {
		r.Options |= protocol.HTTPMustClose
	}
	switch path, _, _ := bytes.Cut(r.Target, []byte{'?'}); {
	case len(path) > 0 && string(path) == m.settings.LivenessPath:
		c.answerCheck(r, len(head), http.StatusOK, "live")
	case len(path) == 0 || string(path) != m.settings.ReadinessPath:
		c.begin(r, len(head))
	case m.unready.Load():
		c.answerCheck(r, len(head), http.StatusServiceUnavailable, "stopping")
	case m.system.Load().Drained:
		c.answerCheck(r, len(head), http.StatusServiceUnavailable, "drained")
	case m.system.Load().Behind:
		c.answerCheck(r, len(head), http.StatusServiceUnavailable, "catching up with the system")
	case l.plan.Workers == 0:
		c.answerCheck(r, len(head), http.StatusServiceUnavailable, "no worker is running")
	default:
		c.answerCheck(r, len(head), http.StatusOK, "ready")
	}
}

// begin turns a parsed head into an exchange and looks for a slot.
func (c *conn) begin(r *http1.Request, headLength int) {
	l := c.loop
	x := l.newExchange(c)
	x.conn, x.isHead = c, string(r.Method) == http.MethodHead
	x.lastRequest = r.Options&protocol.HTTPWantsClose != 0
	c.exchange = x
	l.count(counters.Requests, 1)
	c.timeRequest(x, headLength)
	if l.icm.accessLog != nil {
		x.log.begin(c.remote, r)
	}

	r.Remote, r.Local, r.ProxyTLVs = c.remote, c.local, c.proxyTLVs
	l.composed = r.Append(l.composed[:0])
	x.request.Append(l.composed)
	consumed := headLength
	if x.upload.body.Start(r.ContentLength); r.ContentLength > 0 {
		inline, n, _ := x.upload.body.Next(c.in.Bytes()[headLength:], maxInlineBody) // only chunks can be malformed
		x.request.Append(inline)
		consumed += n
	}
	x.upload.ended = x.upload.body.Done()
	x.reusable = x.upload.ended && persistent(r)
	var err error
	x.place, err = l.plan.Request(r.Method, r.Target, r.Host, x.turn())
	c.in.Discard(consumed)

	switch c.idleTimeout = 0; {
	case l.icm.refusing.Load():
		c.fail(http.StatusServiceUnavailable, stoppingText)
	case err != nil:
		c.misplace(x, err)
	case len(l.appLimits) == 0 || c.meetsLimitsOf(x.place.App, headLength):
		x.seekSlot()
	}
}

// meetsLimitsOf applies an application's own limits to a head that was read under looser ones, and fails a request that exceeds them.
func (c *conn) meetsLimitsOf(app string, headLength int) bool {
	switch own, tighter := c.loop.appLimits[app]; {
	case !tighter:
	case headLength > own.maxHeaderBytes:
		c.fail(http.StatusRequestHeaderFieldsTooLarge, longHeadText)
	case c.headBegan != 0 && c.loop.now-c.headBegan >= own.timeouts[waitHeader]:
		c.loop.count(counters.TimedOut, 1)
		c.fail(http.StatusRequestTimeout, slowHeadText)
	default:
		c.idleTimeout = own.timeouts[waitIdle]
	}
	return c.exchange != nil
}
