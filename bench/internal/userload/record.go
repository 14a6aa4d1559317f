package userload

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"syscall"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/weft/weft/bench/internal/load"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/client"
)

// outcome is what became of an operation. Its times count from when it was due.
type outcome struct {
	delay, latency time.Duration
	crowded        bool
	err            error
}

// Latencies are in milliseconds.
type Latencies struct {
	P50     report.Number `json:"p50_ms"`
	P90     report.Number `json:"p90_ms"`
	P99     report.Number `json:"p99_ms"`
	P999    report.Number `json:"p999_ms"`
	P9999   report.Number `json:"p9999_ms"`
	Longest report.Number `json:"longest_ms"`
}

// Span is the operations that ended in some time.
type Span struct {
	Seconds   float64 `json:"seconds"` // from the start of the run to the span's end
	Succeeded int64   `json:"succeeded"`
	Failed    int64   `json:"failed"`
	// Late counts those that were sent more than load.Tardy after they were due.
	Late int64 `json:"sent_late"`
	Latencies
}

// Failure is a kind of error.
type Failure struct {
	Kind  string `json:"kind"`
	Count int64  `json:"count"`
	First string `json:"first"`
}

type counter struct {
	Span
	latency *hdrhistogram.Histogram
}

func newCounter() counter { return counter{latency: load.NewResult().Latency} }

func (c *counter) add(o outcome) {
	if o.delay > load.Tardy {
		c.Late++
	}
	gaveUp := errors.Is(o.err, errTimeout) || errors.Is(o.err, errNotSent)
	unfinished := errors.Is(o.err, errUnfinished)
	if o.err == nil {
		c.Succeeded++
	} else if !unfinished {
		c.Failed++
	}
	// Leaving out those that were given up would hide the slowest, and taking in quick refusals would flatter.
	if o.err == nil || gaveUp || unfinished {
		_ = c.latency.RecordValue(int64(min(o.latency, time.Hour))) // that is its range
	}
}

func (c *counter) span(elapsed time.Duration) Span {
	at := func(percent float64) report.Number {
		if c.latency.TotalCount() == 0 {
			return report.Number(math.NaN())
		}
		return report.Number(c.latency.ValueAtPercentile(percent)) / report.Number(time.Millisecond)
	}
	c.Seconds, c.Latencies = elapsed.Seconds(), Latencies{at(50), at(90), at(99), at(99.9), at(99.99), at(100)}
	return c.Span
}

// recorder is safe for concurrent use.
type recorder struct {
	began time.Time

	mutex               sync.Mutex
	whole, recent       counter
	spans               []Span
	failures            map[string]*Failure
	crowded, unfinished int64 // crowded is of the late ones
}

func newRecorder() *recorder {
	return &recorder{whole: newCounter(), recent: newCounter(), failures: map[string]*Failure{}, began: time.Now()}
}

func (r *recorder) add(o outcome) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.whole.add(o)
	r.recent.add(o)
	if o.crowded && o.delay > load.Tardy {
		r.crowded++
	}
	if errors.Is(o.err, errUnfinished) {
		r.unfinished++
	} else if o.err != nil {
		kind := kindOf(o.err)
		if r.failures[kind] == nil {
			r.failures[kind] = &Failure{Kind: kind, First: fmt.Sprintf("%.300s", o.err)}
		}
		r.failures[kind].Count++
	}
}

// cut ends the present span.
func (r *recorder) cut() Span {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	span := r.recent.span(time.Since(r.began))
	r.spans, r.recent.Span = append(r.spans, span), Span{}
	r.recent.latency.Reset()
	return span
}

// kindOf has a bounded number of results, none of them text from the system.
func kindOf(err error) string {
	for _, known := range []error{errTimeout, errNotSent} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	if status, ok := errors.AsType[statusError](err); ok {
		return status.Error()
	}
	if failure, ok := errors.AsType[*client.CallError](err); ok && failure.MayHaveRun {
		return failure.Reason.Error() + ", may have run"
	} else if ok {
		return failure.Reason.Error() + ", did not run"
	}
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal.Code.Error()
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "connection closed"
	}
	return "other"
}
