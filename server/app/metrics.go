package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weft/weft/server/internal/diagnose"
)

const (
	metricsPath = "/metrics"
	// maxMetrics holds some 40,000 series.
	maxMetrics     = 4 << 20
	metricsTimeout = 10 * time.Second
	// maxScrapes bounds the goroutines that a handler which never returns can hold.
	maxScrapes = 8
)

var (
	ownMetrics atomic.Pointer[http.Handler]
	scrapes    = make(chan struct{}, maxScrapes)
)

// Metrics has the instance serve each worker's metrics along with its own, labelled with the
// application and the worker. The handler writes Prometheus's text format, and is not reachable
// from outside. Call it before ListenAndServe. A program that serves an http.ServeMux with the
// pattern /metrics need not: that handler is used.
//
//	app.Metrics(promhttp.Handler())
func Metrics(handler http.Handler) { ownMetrics.Store(&handler) }

// LogLevel returns the level that "weft log-level" sets, for a slog handler of the program's
// own. The default handler follows it by itself.
//
//	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: app.LogLevel()})))
func LogLevel() slog.Leveler { return &diagnose.Level }

func newScrape() *http.Request {
	return &http.Request{
		Method: http.MethodGet, URL: &url.URL{Path: metricsPath}, RequestURI: metricsPath, Host: "localhost", RemoteAddr: "127.0.0.1:0",
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{"Accept": {"text/plain; version=0.0.4"}}, Body: http.NoBody,
	}
}

// metricsOf returns nil if there are none. It never picks a handler that takes other paths too.
func metricsOf(served http.Handler) http.Handler {
	if given := ownMetrics.Load(); given != nil {
		return *given
	}
	if mux, isMux := served.(*http.ServeMux); isMux {
		if _, pattern := mux.Handler(newScrape()); strings.HasSuffix(" "+pattern, " "+metricsPath) {
			return mux
		}
	}
	return nil
}

func scrape(handler http.Handler) (text []byte, err error) {
	select {
	case scrapes <- struct{}{}:
		defer func() { <-scrapes }()
	default:
		return nil, fmt.Errorf("%d earlier requests for them have not returned", maxScrapes)
	}
	defer func() {
		if reason := recover(); reason != nil {
			text, err = nil, fmt.Errorf("their handler panicked: %v", reason)
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), metricsTimeout)
	defer cancel()
	reply := &scraped{header: http.Header{}}
	WithLocks(handler).ServeHTTP(reply, newScrape().WithContext(ctx))
	if reply.failure != nil {
		return nil, reply.failure
	}
	return reply.text.Bytes(), nil
}

// scraped is the reply of a handler of metrics.
type scraped struct {
	header  http.Header
	text    bytes.Buffer
	failure error
}

func (s *scraped) Header() http.Header { return s.header }

func (s *scraped) WriteHeader(status int) {
	if status > http.StatusOK && s.failure == nil {
		s.failure = fmt.Errorf("their handler answered with status %d", status)
	}
}

func (s *scraped) Write(text []byte) (int, error) {
	if s.text.Len()+len(text) > maxMetrics {
		s.failure = errors.New("they exceed the limit of 4 MiB")
		return 0, s.failure
	}
	return s.text.Write(text)
}
