//go:build linux

package worker

import "github.com/weft/weft/protocol"

// traceInFields reads the fields as they arrived, since the handler may be changing its http.Header.
func traceInFields(fields string) protocol.Trace {
	var parent string
	var parents int
	var states []string
	for name, value, rest, ok := protocol.CutHTTPField(fields); ok; name, value, rest, ok = protocol.CutHTTPField(rest) {
		switch name {
		case "Traceparent":
			parent, parents = value, parents+1
		case "Tracestate":
			states = append(states, value)
		}
	}
	if parents != 1 {
		return protocol.Trace{}
	}
	return protocol.ParseTrace(parent, states...)
}
