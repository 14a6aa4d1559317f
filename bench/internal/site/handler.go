// Package site is the application that every HTTP contender serves.
package site

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

// The site's paths.
const (
	// SmallPath answers with Greeting.
	SmallPath = "/small"
	// LargePath answers with LargeLength bytes, in one write.
	LargePath = "/large"
	// UploadPath reads the body and answers with its length in decimal.
	UploadPath = "/upload"
	// RepeatPath answers with the query's "text", as many "times" as it says.
	RepeatPath = "/repeat"
	// HoldPath takes HeldLock, sends its head, and holds the lock until the client leaves. It needs Weft.
	HoldPath = "/hold"
	// EchoPath exposes EchoFunction. It needs Weft.
	EchoPath = "/echo"
)

// EchoFunction is the name under which Weft serves Echo.
const EchoFunction = "bench.echo"

// Echo returns its input.
func Echo(_ context.Context, input []byte) ([]byte, error) { return input, nil }

var exposedEcho = sync.OnceValue(func() http.Handler { return app.Expose(EchoFunction) })

// The site's replies.
const (
	Greeting    = "Hello, world!"
	LargeLength = 1 << 20
)

// large is filled, because untouched memory is one shared page that is always in the cache.
var large = sync.OnceValue(func() []byte {
	body := make([]byte, LargeLength)
	for i := range body {
		body[i] = 'a' + byte(i%26)
	}
	return body
})

// handle does as little as a handler can, so that the figures are the server's.
// It ignores failed writes, because the client reports them.
func handle(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	switch r.URL.Path {
	case SmallPath, TightPath:
		_, _ = io.WriteString(w, Greeting)
	case WorkPath, UrgentPath:
		work(w)
	case LargePath:
		w.Header().Set("Content-Length", strconv.Itoa(LargeLength))
		_, _ = w.Write(large())
	case UploadPath:
		length, _ := io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, strconv.FormatInt(length, 10))
	case RepeatPath:
		repeat(w, r)
	case HoldPath:
		hold(w, r)
	case EchoPath:
		exposedEcho().ServeHTTP(w, r)
	default:
		http.NotFound(w, r)
	}
}

func repeat(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	text := query.Get("text")
	times, err := strconv.ParseUint(query.Get("times"), 10, 32)
	if err != nil {
		http.Error(w, "times is not a number", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Length", strconv.FormatUint(times*uint64(len(text)), 10))
	for ; times > 0 && err == nil; times-- {
		_, err = io.WriteString(w, text)
	}
}

// HeldLock is the lock that HoldPath takes.
func HeldLock() client.Request { return client.Exclusive("orders", "42") }

func hold(w http.ResponseWriter, r *http.Request) {
	if _, err := app.Lock(r.Context(), HeldLock()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}
