//go:build linux

package worker

import (
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weft/weft/protocol"
)

const crlf = "\r\n"

// declaredHeader is what the handler's header said when it set the status.
// Writing the other fields out at that moment saves net/http's copy of the map.
type declaredHeader struct {
	length int64 // -1 if unknown
	// framing holds the fields whose fate depends on how the reply turns out.
	framing *framingFields

	hasLength, hasType, hasDate, hasEncoding bool
}

type framingFields struct {
	connection    []string
	hasConnection bool
	encodings     []string
	trailerNames  []string
	hasTrailers   bool
	upgrades      bool
}

func (d *declaredHeader) needFraming() *framingFields {
	if d.framing == nil {
		d.framing = new(framingFields)
	}
	return d.framing
}

type field struct {
	name   string
	values []string
}

// sortedFields lists a header by name, in storage that usually stays on the caller's stack.
func sortedFields(storage []field, header http.Header) []field {
	for name, values := range header {
		storage = append(storage, field{name, values})
	}
	if len(storage) > 1 {
		slices.SortFunc(storage, func(a, b field) int { return strings.Compare(a.name, b.name) })
	}
	return storage
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

func bodyAllowed(status int) bool {
	return status >= 200 && status != http.StatusNoContent && status != http.StatusNotModified
}

func appendStatusLine(out []byte, minor uint8, status int) []byte {
	if minor > 0 && status == http.StatusOK {
		return append(out, "HTTP/1.1 200 OK\r\n"...)
	}
	out = append(append(out, protoName(min(minor, 1))...), ' ')
	out = append(strconv.AppendInt(out, int64(status), 10), ' ')
	if text := http.StatusText(status); text != "" {
		return append(append(out, text...), crlf...)
	}
	return append(strconv.AppendInt(append(out, "status code "...), int64(status), 10), crlf...)
}

// appendField drops an invalid name and turns line breaks into spaces, so that
// no value can start a field or a reply of its own.
func appendField(out []byte, name string, values ...string) []byte {
	if !httpguts.ValidHeaderFieldName(name) {
		return out
	}
	for _, value := range values {
		out = append(append(out, name...), ": "...)
		start := len(out)
		value = textproto.TrimString(value)
		if out = append(out, value...); strings.IndexByte(value, '\n') >= 0 || strings.IndexByte(value, '\r') >= 0 {
			for i := start; i < len(out); i++ {
				if out[i] == '\r' || out[i] == '\n' {
					out[i] = ' '
				}
			}
		}
		out = append(out, crlf...)
	}
	return out
}

func appendInterim(out []byte, status int, header http.Header) []byte {
	out = appendStatusLine(out, 1, status)
	for _, f := range sortedFields(nil, header) {
		if f.name != "Content-Length" && f.name != "Transfer-Encoding" {
			out = appendField(out, f.name, f.values...)
		}
	}
	return append(out, crlf...)
}

// setStatus writes the status line and the handler's fields.
func (w *response) setStatus(status int) {
	w.stopContinue()
	w.state, w.status, w.declared.length = statusSet, status, -1
	w.out = appendStatusLine(w.out, w.exchange.head.Minor, status)
	var storage [16]field
	for _, f := range sortedFields(storage[:0], w.header) {
		if w.declare(f) {
			w.out = appendField(w.out, f.name, f.values...)
		}
	}
}

// declare notes what a field means for the reply, and reports whether to send it as it is.
func (w *response) declare(f field) bool {
	d := &w.declared
	switch f.name {
	case "Content-Length":
		d.hasLength = true
		if text := first(f.values); text != "" {
			if length, err := strconv.ParseInt(text, 10, 64); err == nil && length >= 0 {
				d.length = length
			} else {
				w.exchange.link.worker.errorLog().Printf("http: invalid Content-Length of %q", text)
			}
		}
		return false
	case "Transfer-Encoding":
		d.needFraming().encodings = slices.Clone(f.values)
		return false
	case "Connection":
		framing := d.needFraming()
		framing.connection, framing.hasConnection = slices.Clone(f.values), true
		return false
	case "Content-Type":
		d.hasType = true
		return w.status != http.StatusNotModified
	case "Content-Encoding":
		d.hasEncoding = first(f.values) != ""
	case "Date":
		d.hasDate = true
	case "Upgrade":
		d.needFraming().upgrades = first(f.values) != ""
	case "Trailer":
		framing := d.needFraming()
		framing.trailerNames, framing.hasTrailers = listedNames(f.values), framing.hasTrailers || len(f.values) > 0
	default:
		if strings.HasPrefix(f.name, http.TrailerPrefix) {
			d.needFraming().hasTrailers = true
		}
	}
	return true
}

// endHead decides the framing and ends the head. sample is the start of the
// body, or all of it if the handler has returned.
func (w *response) endHead(sample []byte, whole bool) {
	d, framing := &w.declared, framingFields{}
	if d.framing != nil {
		framing = *d.framing
	}
	w.state = headDone
	encoding, allowed := first(framing.encodings), bodyAllowed(w.status)
	if whole && allowed && !framing.hasTrailers && encoding == "" && !d.hasLength && (!w.isHead() || len(sample) > 0) {
		d.length = int64(len(sample))
	}
	if allowed && !d.hasType && !d.hasEncoding && encoding == "" && len(sample) > 0 {
		w.out = appendField(w.out, "Content-Type", http.DetectContentType(sample))
	}
	if !d.hasDate {
		now := time.Now()
		if w.out = append(w.date.Append(append(w.out, "Date: "...), now), crlf...); whole {
			w.exchange.times.ended = now.Sub(processBegan) // which spares a small reply a reading of its own
		}
	}
	w.appendFraming(framing.encodings)
	w.appendConnection(&framing)
	w.out = append(w.out, crlf...)
}

func (w *response) appendFraming(encodings []string) {
	length, encoding := w.declared.length, first(encodings)
	if length >= 0 && encoding != "" && encoding != "identity" {
		w.exchange.link.worker.errorLog().Printf(
			"http: WriteHeader called with both Transfer-Encoding of %q and a Content-Length of %d", encoding, length)
		length = -1
	}
	switch {
	case !bodyAllowed(w.status):
	case length >= 0:
		w.out = append(strconv.AppendInt(append(w.out, "Content-Length: "...), length, 10), crlf...)
	case w.isHead():
	case w.exchange.head.Minor == 0 || encoding == "identity":
		w.closeAfter = true // the close marks the end of the body
	default:
		// One field, ending in one chunked, whatever the handler wrote.
		codings := []string{"chunked"}
		if len(encodings) > 0 {
			codings = strings.FieldsFunc(strings.Join(encodings, ","), func(c rune) bool { return c == ',' || c == ' ' })
			codings = append(slices.DeleteFunc(codings, func(c string) bool { return strings.EqualFold(c, "chunked") }), "chunked")
		}
		w.chunking, w.out = true, appendField(w.out, "Transfer-Encoding", strings.Join(codings, ", "))
	}
}

func (w *response) appendConnection(framing *framingFields) {
	x := w.exchange
	saysClose := httpguts.HeaderValuesContainsToken(framing.connection, "close")
	w.closeAfter = w.closeAfter || saysClose || x.head.Options&(protocol.HTTPWantsClose|protocol.HTTPMustClose) != 0
	if !w.closeAfter && x.head.ContentLength != 0 {
		if x.head.Options&protocol.HTTPExpectContinue != 0 {
			w.closeAfter = !x.body.complete() // nobody knows whether the client will send the rest
		} else if !w.fullDuplex {
			// Many clients read nothing until they have sent all, so a reply begun now could stall both sides.
			w.closeAfter = !x.body.discard()
		}
	}
	switching := w.status == http.StatusSwitchingProtocols && framing.upgrades &&
		httpguts.HeaderValuesContainsToken(framing.connection, "upgrade")
	switch {
	case saysClose || switching || !w.closeAfter && framing.hasConnection:
		w.out = appendField(w.out, "Connection", framing.connection...)
	case w.closeAfter && x.head.Minor > 0:
		w.out = append(w.out, "Connection: close\r\n"...)
	case !w.closeAfter && x.head.Minor == 0:
		w.out = append(w.out, "Connection: keep-alive\r\n"...)
	}
}

// appendLastChunk ends a chunked body with the trailers as they are now.
func (w *response) appendLastChunk(out []byte) []byte {
	out = append(out, "0\r\n"...)
	var storage [16]field
	for _, f := range sortedFields(storage[:0], w.header) {
		if name, prefixed := strings.CutPrefix(f.name, http.TrailerPrefix); prefixed {
			out = appendField(out, name, f.values...)
		} else if framing := w.declared.framing; framing != nil && slices.Contains(framing.trailerNames, name) && httpguts.ValidTrailerHeader(name) {
			out = appendField(out, name, f.values...)
		}
	}
	return append(out, crlf...)
}
