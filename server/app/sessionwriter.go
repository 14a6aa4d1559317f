package app

import (
	"bufio"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
)

var errReplyReplaced = errors.New("the reply was replaced by a 503, because the session could not be stored")

// sessionWriter adds the cookie to a reply, and keeps one from succeeding whose session was not stored.
type sessionWriter struct {
	http.ResponseWriter
	request *sessionRequest
	vary    [1]string // spares an allocation

	begun    bool
	failed   bool // the reply says so
	replaced bool
}

// begin reports whether the handler's reply goes out.
func (w *sessionWriter) begin(status int) bool {
	if w.begun {
		return !w.replaced
	}
	outcome := w.request.visit.Reply()
	w.begun, w.failed = true, status >= http.StatusBadRequest
	if !outcome.Looked && outcome.Failure == nil {
		return true
	}
	header := w.Header()
	if w.replaced = outcome.Failure != nil && !w.failed; w.replaced {
		clear(header)
	}
	w.vary[0] = "Cookie"
	if others := header["Vary"]; others == nil {
		header["Vary"] = w.vary[:]
	} else {
		header["Vary"] = append(others, w.vary[0])
	}
	if outcome.SetCookie {
		http.SetCookie(w.ResponseWriter, w.request.cookie(outcome.ID))
		header.Set("Cache-Control", "no-store") // or a shared cache could hand the ID to others
	}
	if w.replaced {
		w.failed = true
		log.Printf("weft: a reply with status %d became a 503: %v", status, outcome.Failure)
		header.Set("Retry-After", "1")
		http.Error(w.ResponseWriter, "the session could not be stored", http.StatusServiceUnavailable)
	}
	return !w.replaced
}

// finish cuts a reply short if a change has failed since it began.
func (w *sessionWriter) finish() {
	if w.begin(http.StatusOK); !w.failed {
		if failure := w.request.visit.Reply().Failure; failure != nil {
			log.Printf("weft: a reply was cut short: %v", failure)
			panic(http.ErrAbortHandler)
		}
	}
}

func (w *sessionWriter) WriteHeader(status int) {
	if interim := status < http.StatusOK && status != http.StatusSwitchingProtocols; interim && !w.begun || w.begin(status) {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *sessionWriter) Write(data []byte) (int, error) {
	if !w.begin(http.StatusOK) {
		return 0, errReplyReplaced
	}
	return w.ResponseWriter.Write(data)
}

func (w *sessionWriter) WriteString(data string) (int, error) {
	if !w.begin(http.StatusOK) {
		return 0, errReplyReplaced
	}
	return io.WriteString(w.ResponseWriter, data)
}

func (w *sessionWriter) ReadFrom(source io.Reader) (int64, error) {
	if !w.begin(http.StatusOK) {
		return 0, errReplyReplaced
	}
	return io.Copy(w.ResponseWriter, source)
}

func (w *sessionWriter) Flush() { _ = w.FlushError() } // the next Write reports it

// FlushError is what http.ResponseController calls.
func (w *sessionWriter) FlushError() error {
	if !w.begin(http.StatusOK) {
		return errReplyReplaced
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Hijack leaves any cookie in the header, for a library that writes that itself.
func (w *sessionWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if !w.begin(http.StatusSwitchingProtocols) {
		return nil, nil, errReplyReplaced
	}
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	w.failed = w.failed || err == nil // there is no reply left to cut short
	return conn, buffered, err
}

// CloseNotify implements the deprecated http.CloseNotifier, which some frameworks still demand.
func (w *sessionWriter) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// Unwrap is for http.ResponseController.
func (w *sessionWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
