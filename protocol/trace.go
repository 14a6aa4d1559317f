package protocol

import (
	"slices"
	"strings"

	"github.com/weft/weft/internal/wire"
)

// A traceparent is VERSION-TRACE_ID-PARENT_ID-FLAGS, in lower-case hex.
const (
	traceIDStart   = len("00-")
	parentIDStart  = traceIDStart + 32 + 1
	traceFlagStart = parentIDStart + 16 + 1
	parentLength   = traceFlagStart + 2

	maxTraceState   = 512
	maxTraceMembers = 32
	longTraceMember = 128 // such members go first when a state is too long
	maxTraceWord    = 256 // a member's key, and its value

	// MaxTrace bounds a trace as it travels: the traceparent, followed at once by the tracestate.
	MaxTrace = parentLength + maxTraceState
)

// Trace is a W3C Trace Context. It is either valid or the zero value, which means none.
type Trace struct{ text string }

// ParseTrace reads the values of the headers traceparent and tracestate. It returns the zero
// Trace for an invalid parent, and leaves out an invalid state. A state is cut to 512 bytes, by whole members.
func ParseTrace(parent string, state ...string) Trace {
	parent = trimSpace(parent)
	if len(parent) < parentLength {
		return Trace{}
	}
	version, id, span, flags := parent[:2], parent[traceIDStart:parentIDStart-1], parent[parentIDStart:traceFlagStart-1], parent[traceFlagStart:parentLength]
	if parent[traceIDStart-1] != '-' || parent[parentIDStart-1] != '-' || parent[traceFlagStart-1] != '-' ||
		!isHex(version) || !isHex(id) || !isHex(span) || !isHex(flags) || version == "ff" || allZero(id) || allZero(span) {
		return Trace{}
	}
	if len(parent) > parentLength && (version == "00" || parent[parentLength] != '-') {
		return Trace{}
	}
	if version != "00" { // of a later one, only the flags "sampled" and "random" are understood
		parent = "00" + parent[len(version):traceFlagStart] + "0" + string(hexDigits[strings.IndexByte(hexDigits, flags[1])&3])
	}
	return Trace{parent + parseTraceState(state)}
}

// TraceInHeader returns the trace of an http.Header. Two parents are none.
func TraceInHeader(header map[string][]string) Trace {
	if parents := header["Traceparent"]; len(parents) == 1 {
		return ParseTrace(parents[0], header["Tracestate"]...)
	}
	return Trace{}
}

// Valid reports whether there is a trace.
func (t Trace) Valid() bool { return t.text != "" }

// Parent returns the value for the header traceparent, or "".
func (t Trace) Parent() string { return t.part(0, parentLength) }

// State returns the value for the header tracestate, or "".
func (t Trace) State() string { return t.part(parentLength, len(t.text)) }

// ID returns the 32 hex digits that all spans of the trace share, or "".
func (t Trace) ID() string { return t.part(traceIDStart, parentIDStart-1) }

// Sampled reports whether the caller may have recorded its span.
func (t Trace) Sampled() bool {
	return t.Valid() && strings.IndexByte(hexDigits, t.text[parentLength-1])&1 != 0
}

// String returns Parent.
func (t Trace) String() string { return t.Parent() }

// Size returns the bytes that it takes in a frame, without their length.
func (t Trace) Size() int { return len(t.text) }

func (t Trace) part(from, to int) string {
	if !t.Valid() {
		return ""
	}
	return t.text[from:to]
}

// receivedTrace trusts a peer no more than a header.
func receivedTrace(text string) Trace {
	if len(text) < parentLength || len(text) > MaxTrace {
		return Trace{}
	}
	return ParseTrace(text[:parentLength], text[parentLength:])
}

func (t *Trace) code(c *wire.Codec) {
	if wire.Text(c, &t.text); c.Reading {
		*t = receivedTrace(t.text)
	}
}

// codeLast codes a trace after what an earlier version takes for the last field, and nothing for none.
func (t *Trace) codeLast(c *wire.Codec) {
	switch {
	case c.Reading:
		rest := wire.Codec{Buf: c.Buf, Reading: true} // other bytes here are no error
		if *t = (Trace{}); len(rest.Buf) > 0 {
			t.code(&rest)
		}
	case t.Valid():
		t.code(c)
	}
}

const hexDigits = "0123456789abcdef"

func isHex(text string) bool {
	for i := range len(text) {
		if c := text[i]; !isDigit(c) && (c < 'a' || c > 'f') {
			return false
		}
	}
	return true
}

func isDigit(c byte) bool          { return '0' <= c && c <= '9' }
func allZero(text string) bool     { return strings.TrimLeft(text, "0") == "" }
func trimSpace(text string) string { return strings.Trim(text, " \t") }

// parseTraceState returns the members of all lists as one, or "" if any is invalid.
func parseTraceState(lists []string) string {
	var room [maxTraceMembers]string
	members, size := room[:0], -len(",")
	for _, list := range lists {
		for member := range strings.SplitSeq(list, ",") {
			if member = trimSpace(member); member == "" {
				continue
			}
			key, value, _ := strings.Cut(member, "=")
			if len(members) == maxTraceMembers || !validTraceKey(key) || !validTraceValue(value) ||
				slices.ContainsFunc(members, func(other string) bool { return strings.HasPrefix(other, member[:len(key)+1]) }) {
				return ""
			}
			members, size = append(members, member), size+len(",")+len(member)
		}
	}
	for _, longerThan := range [...]int{longTraceMember, 0} {
		for i := len(members) - 1; i >= 0 && size > maxTraceState; i-- {
			if len(members[i]) > longerThan {
				size -= len(",") + len(members[i])
				members = slices.Delete(members, i, i+1)
			}
		}
	}
	return strings.Join(members, ",")
}

func validTraceKey(key string) bool {
	for i := range len(key) {
		if c := key[i]; !isDigit(c) && (c < 'a' || c > 'z') && (i == 0 || strings.IndexByte("_-*/@", c) < 0) {
			return false
		}
	}
	return key != "" && len(key) <= maxTraceWord
}

func validTraceValue(value string) bool {
	for i := range len(value) {
		if c := value[i]; c < ' ' || c > '~' || c == '=' {
			return false
		}
	}
	return value != "" && len(value) <= maxTraceWord
}
