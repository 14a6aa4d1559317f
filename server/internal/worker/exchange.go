//go:build linux

package worker

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/requestscope"
)

// The errors have the types that a socket would give, since programs test for them.
var (
	errClientGone   error = &net.OpError{Op: "write", Net: "tcp", Err: os.NewSyscallError("write", syscall.EPIPE)}
	errGraceOver    error = &net.OpError{Op: "write", Net: "tcp", Err: net.ErrClosed}
	errReadTimeout  error = &net.OpError{Op: "read", Net: "tcp", Err: os.ErrDeadlineExceeded}
	errWriteTimeout error = &net.OpError{Op: "write", Net: "tcp", Err: os.ErrDeadlineExceeded}
)

// exchange is one request or call and its reply, in one allocation. It is never used
// for another request, so a goroutine may keep any part of it.
//
// Locks are taken in the order response.mu, link.mu, exchange.mu.
type exchange struct {
	link   *link
	next   *exchange
	stream uint32
	head   requestHead
	call   *call // nil for HTTP

	request  http.Request
	url      url.URL
	context  requestContext
	response response
	body     body

	times       times
	scope       requestscope.Scope
	hijacked    atomic.Pointer[socket]
	holders     atomic.Int32 // beyond the handler: the socket that it hijacked
	isLongLived bool
	// isEventStream marks a reply that will not end by itself.
	isEventStream bool

	// mu guards body and the fields below: what the link's reader shares with the handler.
	mu      sync.Mutex
	changed sync.Cond
	credit  int
	gone    error
	rare    *rarelyUsed
}

// rarelyUsed keeps the exchange small for the requests that need none of this.
type rarelyUsed struct {
	readDeadline, writeDeadline time.Time
	closeNotify                 chan bool
	handover                    *handover
}

func newExchange(k *link, stream uint32) *exchange {
	x := &exchange{link: k, stream: stream, credit: protocol.HTTPWindow}
	x.changed.L = &x.mu
	x.context.exchange, x.response.exchange, x.body.exchange = x, x, x
	return x
}

func (x *exchange) decodeRequest(payload []byte) error {
	inline, err := x.head.Decode(payload)
	x.body.start(inline)
	return err
}

func (x *exchange) changeRare(change func(*rarelyUsed)) {
	x.mu.Lock()
	if x.rare == nil {
		x.rare = new(rarelyUsed)
	}
	change(x.rare)
	x.mu.Unlock()
	x.changed.Broadcast()
}

func (x *exchange) serve(memory *scratch) {
	if x.call != nil {
		x.serveCall(memory)
		return
	}
	w, reply := x.link.worker, &x.response
	w.counters[counters.Requests].Add(1)
	reply.start(memory)
	returned := false
	defer func() {
		// Deferred, so that a panic and runtime.Goexit end the request too.
		if reason := recover(); reason != nil && reason != http.ErrAbortHandler { //nolint:errorlint // net/http compares the value itself
			w.counters[counters.Panics].Add(1)
			w.errorLog().Printf("http: panic serving %v: %v\n%s", x.head.Remote, reason, debug.Stack())
		}
		x.context.end()
		x.scope.End()
		reply.finish(returned)
		x.body.drop()
		if x.request.MultipartForm != nil && x.hijacked.Load() == nil {
			_ = x.request.MultipartForm.RemoveAll() // nobody is left to tell
		}
		x.release()
	}()
	x.pickHandler().ServeHTTP(reply, &x.request)
	returned = true
}

func (x *exchange) pickHandler() http.Handler {
	server := x.link.worker.server
	if err := buildRequest(&x.context, &x.head, &x.request, &x.url); err != nil {
		return http.HandlerFunc(refuseTarget)
	}
	if x.request.Body = http.NoBody; x.head.ContentLength != 0 {
		x.request.Body = &x.body
	}
	if server.ReadTimeout > 0 {
		_ = x.response.SetReadDeadline(time.Now().Add(server.ReadTimeout)) // never fails
	}
	if server.WriteTimeout > 0 {
		_ = x.response.SetWriteDeadline(time.Now().Add(server.WriteTimeout)) // never fails
	}
	if x.head.Target == "*" && x.head.Method == http.MethodOptions && !server.DisableGeneralOptionsHandler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })
	}
	return x.link.worker.handler
}

func refuseTarget(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Connection", "close")
	http.Error(w, "malformed request target", http.StatusBadRequest)
}

// release is called when the handler has returned, and when a hijacked socket is closed.
func (x *exchange) release() {
	if x.holders.Add(-1) >= 0 {
		return
	}
	if x.hijacked.Load() != nil {
		x.link.send(x, protocol.TypeHTTPReply, protocol.FlagEnd, nil)
	}
	x.link.worker.retire(x)
}

// cancel ends the context. With an error, it also ends reading and writing.
func (x *exchange) cancel(gone error) {
	x.mu.Lock()
	if x.gone == nil {
		x.gone = gone
	}
	if gone != nil && x.body.err == nil {
		x.body.err = io.ErrUnexpectedEOF
	}
	if x.rare != nil && x.rare.closeNotify != nil && !x.context.ended.Load() {
		x.rare.closeNotify <- true
	}
	x.context.end()
	x.mu.Unlock()
	x.changed.Broadcast()
}

func (x *exchange) addCredit(n int) {
	x.mu.Lock()
	x.credit += n
	x.mu.Unlock()
	x.changed.Broadcast()
}

// wait waits, with x.mu held, for a change or the deadline.
func (x *exchange) wait(deadline time.Time) {
	if !deadline.IsZero() {
		timer := time.AfterFunc(time.Until(deadline), func() {
			x.mu.Lock()
			defer x.mu.Unlock()
			x.changed.Broadcast()
		})
		defer timer.Stop()
	}
	x.changed.Wait()
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

// takeCredit waits until some of want bytes may be sent, and returns how many.
func (x *exchange) takeCredit(want int) (int, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for x.gone == nil {
		var deadline time.Time
		if x.rare != nil {
			deadline = x.rare.writeDeadline
		}
		if passed(deadline) {
			x.gone = errWriteTimeout
			x.context.end()
		} else if n := min(want, x.credit); n > 0 || want == 0 {
			x.credit -= n
			return n, nil
		} else {
			x.waitFor(&x.times.waited().credit, deadline)
		}
	}
	return 0, x.gone
}

// sendReply sends three pieces of a reply, in as many frames as credit demands.
func sendReply[T protocol.Text](x *exchange, flags protocol.Flags, before []byte, data T, after string) error {
	for {
		left := len(before) + len(data) + len(after)
		size, err := x.takeCredit(min(left, protocol.MaxHTTPPayload))
		if err != nil {
			return err
		}
		header := protocol.Header{Type: protocol.TypeHTTPReply, Flags: flags, Stream: x.stream}
		if size < left {
			header.Flags &^= protocol.FlagEnd | protocol.FlagClose
		}
		room, ok := x.link.reserve(x, header.Flags, size)
		if !ok {
			return errClientGone
		}
		free := room[protocol.HeaderSize:]
		free, before = fill(free, before)
		free, data = fill(free, data)
		_, after = fill(free, after)
		if x.link.commit(room, header); size == left {
			return nil
		}
	}
}

func fill[T protocol.Text](free []byte, source T) ([]byte, T) {
	n := copy(free, source)
	return free[n:], source[n:]
}
