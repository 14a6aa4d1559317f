package icm

import (
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/routing"
)

const (
	maxLabel = 200

	requestIDField = "X-Request-Id"
	traceField     = "Traceparent"
)

// label says what an exchange is, for listings. It is an encoded head, reduced to what holds no secret.
type label []byte

// keepLabel makes the label, while the request is still at hand.
func (x *exchange) keepLabel() {
	if len(x.label) > 0 || x.request.Len() == 0 {
		return
	}
	var r protocol.HTTPRequest[[]byte]
	l := x.loop
	ids := l.labelIDs[:0]
	if x.isCall() {
		r.Method, r.Target = callMethod, x.function()
		if trace := protocol.LinkCallTrace(x.request.Bytes()); trace.Valid() {
			ids = protocol.AppendHTTPField(ids, traceField, trace.Parent())
		}
	} else {
		head := x.head()
		r.Remote, r.Method = head.Remote, head.Method
		r.Host, r.Target = routing.Locate(head.Method, head.Target, head.Host)
		for name, value, rest, ok := protocol.CutHTTPField(head.Fields); ok && len(ids) < 2*maxLabel; name, value, rest, ok = protocol.CutHTTPField(rest) {
			if string(name) == requestIDField || string(name) == traceField {
				ids = protocol.AppendHTTPField(ids, name, clip(value))
			}
		}
	}
	r.Method, r.Host, r.Target, r.Fields, l.labelIDs = clip(r.Method), clip(r.Host), clip(r.Target), ids, ids
	x.label = r.Append(x.label)
}

var callMethod = []byte("call")

func clip[T protocol.Text](text T) T { return text[:min(len(text), maxLabel)] }

func (b label) decode() (r protocol.HTTPRequest[string]) {
	_, _ = r.Decode(b) // our own encoding, or empty
	return r
}

// what is the method, host and path, or "call" and the function.
func (b label) what() string {
	r := b.decode()
	return clip(r.Method + " " + r.Host + r.Target)
}
