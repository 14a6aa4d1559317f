package compress

import (
	"bufio"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// sniffBytes is how much http.DetectContentType looks at.
const sniffBytes = 512

var errEnded = errors.New("http: Write called after the reply ended")

type state uint8

const (
	open      state = iota // there is no status yet
	holding                // the status and the first bytes wait for the choice
	plain                  // all passes through
	encoding               // all goes to the encoder
	bodiless               // the head says "compressed", and HEAD has no body
	abandoned              // the encoder is gone
)

// writer is the http.ResponseWriter of one reply.
type writer struct {
	http.ResponseWriter
	handler             *handler
	coding              *coding // nil if the client accepts none
	isHead, revalidated bool
	vary                [1]string // spares an allocation

	// mu keeps a goroutine that outlives the handler from an encoder that another reply has by then.
	mu                sync.Mutex
	state             state
	status            int
	declared, written int64       // declared is -1 without a Content-Length
	head              http.Header // as it was with the status, if the handler has run on since
	held              []byte
	encoder           encoder
}

func (w *writer) WriteHeader(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch interim := status < http.StatusOK && status != http.StatusSwitchingProtocols; {
	case w.state == holding:
	case w.state != open || interim:
		w.ResponseWriter.WriteHeader(status)
	default:
		w.begin(status)
		w.keepHead()
	}
}

// begin lets the reply pass if its head rules compression out, and holds it otherwise.
func (w *writer) begin(status int) {
	header := w.Header()
	w.addVary(header)
	if w.status, w.declared = status, -1; w.coding != nil && w.mayCompress(header) {
		w.state = holding
		return
	}
	if w.state = plain; status == http.StatusNotModified && w.revalidated {
		markETag(header, w.coding)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) addVary(header http.Header) {
	w.vary[0] = "Accept-Encoding"
	if others := header["Vary"]; others == nil {
		header["Vary"] = w.vary[:]
	} else if !lists(others, w.vary[0]) && !lists(others, "*") {
		header["Vary"] = slices.Concat(others, w.vary[:])
	}
}

func (w *writer) mayCompress(header http.Header) bool {
	switch w.status {
	case http.StatusSwitchingProtocols, http.StatusNoContent, http.StatusResetContent, http.StatusPartialContent, http.StatusNotModified:
		return false
	}
	if lengths := header["Content-Length"]; len(lengths) > 0 {
		if w.declared, _ = strconv.ParseInt(lengths[0], 10, 64); w.declared < int64(w.handler.minBytes) { // also if it is no number
			return false
		}
	}
	if types, stated := header["Content-Type"]; stated && (len(types) == 0 || !w.handler.takes(types[0])) {
		return false
	}
	// Each of these describes the bytes as the handler writes them.
	for _, name := range [...]string{"Content-Encoding", "Content-Range", "Content-Digest", "Repr-Digest", "Digest", "Content-Md5"} {
		if len(header[name]) > 0 || lists(header["Trailer"], name) {
			return false
		}
	}
	return w.status <= 999 && !lists(header["Cache-Control"], noTransform)
}

// keepHead is for a held reply: as in net/http, what the handler sets from now on is a trailer or is lost.
func (w *writer) keepHead() {
	if w.state == holding && w.head == nil {
		w.head = maps.Clone(w.Header())
	}
}

// restoreHead puts the kept head in place, and returns the trailers that have been set since.
func (w *writer) restoreHead() (trailers http.Header) {
	if w.head == nil {
		return nil
	}
	header := w.Header()
	for name, values := range header {
		if strings.HasPrefix(name, http.TrailerPrefix) || lists(w.head["Trailer"], name) {
			if trailers == nil {
				trailers = http.Header{}
			}
			trailers[name] = values
		}
	}
	clear(header)
	maps.Copy(header, w.head)
	return trailers
}

// occasion is why a held reply goes out.
type occasion uint8

const (
	tooSmall occasion = iota
	largeEnough
	flushed
)

// commit sends the head of a held reply and what is held of its body. next is what follows that.
func (w *writer) commit(why occasion, next []byte) (err error) {
	trailers, header := w.restoreHead(), w.Header()
	if w.state = plain; why != tooSmall {
		w.choose(header, next, why == flushed)
	}
	w.ResponseWriter.WriteHeader(w.status)
	maps.Copy(header, trailers)
	if len(w.held) > 0 {
		_, err = w.send(w.held)
	}
	w.head, w.held = nil, nil
	return err
}

// choose turns to compression if the type allows it and there is an encoder.
func (w *writer) choose(header http.Header, next []byte, isStream bool) {
	contentType, stated := header.Get("Content-Type"), header["Content-Type"] != nil
	if !stated { // the server would see only the compressed bytes
		sample := next
		if len(w.held) > 0 {
			sample = slices.Concat(w.held, next[:min(len(next), sniffBytes)])
		}
		if contentType = http.DetectContentType(sample); len(sample) == 0 || !w.handler.takes(contentType) {
			return
		}
	}
	isStream = isStream || strings.HasPrefix(contentType, "text/event-stream")
	if w.isHead {
		w.state = bodiless
	} else if w.encoder = w.handler.encoders.take(w.coding, w.ResponseWriter, isStream); w.encoder != nil {
		w.state = encoding
	} else {
		return
	}
	if !stated {
		header.Set("Content-Type", contentType)
	}
	header.Set("Content-Encoding", w.coding.name)
	delete(header, "Content-Length")
	delete(header, "Accept-Ranges")
	markETag(header, w.coding)
}

func (w *writer) send(data []byte) (int, error) {
	switch w.state {
	case encoding:
		return w.encoder.Write(data)
	case bodiless:
		return len(data), nil
	case abandoned:
		return 0, errEnded
	default:
		return w.ResponseWriter.Write(data)
	}
}

func (w *writer) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == open {
		w.begin(http.StatusOK)
	}
	if w.state != plain && w.declared >= 0 && w.written+int64(len(data)) > w.declared {
		return 0, http.ErrContentLength
	}
	if w.written += int64(len(data)); w.state == holding {
		if w.written < int64(w.handler.minBytes) {
			w.keepHead()
			w.held = append(w.held, data...)
			return len(data), nil
		}
		if err := w.commit(largeEnough, data); err != nil {
			return 0, err
		}
	}
	return w.send(data)
}

// ReadFrom keeps sendfile for the replies that pass through.
func (w *writer) ReadFrom(source io.Reader) (int64, error) {
	w.mu.Lock()
	passes := w.state == plain
	w.mu.Unlock()
	if passes {
		return io.Copy(w.ResponseWriter, source)
	}
	return io.Copy(struct{ io.Writer }{w}, source)
}

func (w *writer) Flush() { _ = w.FlushError() } // the next Write reports it

// FlushError is what http.ResponseController calls. The client can then decode all that has been written.
func (w *writer) FlushError() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == open {
		w.begin(http.StatusOK)
	}
	if w.state == holding {
		err = w.commit(flushed, nil)
	}
	if w.state == encoding && err == nil {
		err = w.encoder.Flush()
	}
	if err != nil {
		return err
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// finish ends the reply of a handler that has returned.
func (w *writer) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == open && w.isHead {
		w.begin(http.StatusOK)
	}
	switch w.state { // the server knows of a failed write, and there is nobody else to tell
	case open:
		w.addVary(w.Header())
	case holding:
		if w.isHead && w.declared >= 0 {
			_ = w.commit(largeEnough, nil)
		} else {
			_ = w.commit(tooSmall, nil)
		}
	case encoding:
		if w.written < w.declared { // without its Content-Length, the reply would pass for whole
			panic(http.ErrAbortHandler)
		}
		_ = w.encoder.Close()
		w.dropEncoder()
	default:
	}
}

// release follows finish, or else a panic. A held reply is then dropped, so that whoever recovers
// can send another, and a compressed one is left without its end, so that the client sees the failure.
func (w *writer) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == encoding {
		_ = w.encoder.Flush() // the reply has failed anyway
		w.dropEncoder()
	} else if w.state != plain {
		w.state = abandoned
	}
}

func (w *writer) dropEncoder() {
	w.handler.encoders.giveBack(w.coding, w.encoder)
	w.state, w.encoder = abandoned, nil
}

// Hijack first sends a status that has been set, as net/http does.
func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == holding {
		if err := w.commit(tooSmall, nil); err != nil {
			return nil, nil, err
		}
	}
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		if w.state == encoding {
			w.dropEncoder()
		}
		w.state = plain
	}
	return conn, buffered, err
}

// CloseNotify implements the deprecated http.CloseNotifier, which some frameworks still demand.
func (w *writer) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// Unwrap is for http.ResponseController.
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
