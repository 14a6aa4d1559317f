// Package load is an HTTP/1.1 load generator: one epoll loop per thread, no
// pipelining, no allocation per request, and a check of every reply.
package load

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Workload is the traffic of a scenario.
type Workload struct {
	Request []byte
	// Requests, if there are any, take turns in place of Request.
	Requests    [][]byte
	ReplyLength int
	Connections int
	// Reconnect opens a connection for each request, which must ask the server to close it.
	Reconnect bool
	// Body, if set, is compared with each reply's.
	Body string
	// GiveUp is for overload. A client resets its connection this long after its request was due,
	// and takes a 503 as a refusal. Connections is then a limit: one is opened when none is idle.
	GiveUp time.Duration
}

// Spans is the number of equal parts into which a paced run is divided.
const Spans = 5

// Tardy is the delay from which a request counts as sent late.
const Tardy = 20 * time.Millisecond

// Result is what one run saw.
type Result struct {
	// Replies counts correct replies, and Errors all outcomes but those and the next two.
	Replies, Errors int64
	FirstError      error
	// Refused and Abandoned need Workload.GiveUp.
	Refused, Abandoned int64
	// SentLate counts the requests that left more than Tardy after they were due.
	SentLate int64
	// BySpan has the correct replies that came in each part of Pace's length. Later ones are in none.
	BySpan [Spans]int64
	// Elapsed lasts until the last reply.
	Elapsed time.Duration
	// Busy is the share of Elapsed for which the busiest thread ran. Near 1, the generator may be the limit.
	Busy float64
	// Latency is in nanoseconds, of correct replies.
	Latency *hdrhistogram.Histogram
}

// NewResult returns a result to add others to.
func NewResult() Result {
	return Result{Latency: hdrhistogram.New(100, int64(time.Hour), 3)}
}

// Add includes another result's replies, errors and latencies.
func (r *Result) Add(other Result) {
	r.Replies += other.Replies
	r.Errors += other.Errors
	r.Refused += other.Refused
	r.Abandoned += other.Abandoned
	r.SentLate += other.SentLate
	for i, count := range other.BySpan {
		r.BySpan[i] += count
	}
	r.FirstError = cmp.Or(r.FirstError, other.FirstError)
	r.Latency.Merge(other.Latency)
}

// PerSecond returns the rate of correct replies.
func (r *Result) PerSecond() float64 { return float64(r.Replies) / r.Elapsed.Seconds() }

// Requests returns the number of all outcomes.
func (r *Result) Requests() int64 { return r.Replies + r.Errors + r.Refused + r.Abandoned }

// Percentile returns a latency in units, or NaN without a correct reply.
func (r *Result) Percentile(percent float64, unit time.Duration) float64 {
	if r.Replies == 0 {
		return math.NaN()
	}
	return float64(r.Latency.ValueAtPercentile(percent)) / float64(unit)
}

// Client is a set of connections.
type Client struct {
	loops []*loop
	// Opening is the result of the first request on each connection.
	Opening Result
}

// Open makes the workload's connections, to an IPv4 address, and sends one request on each.
func Open(ctx context.Context, address netip.AddrPort, workload Workload, threads int) (*Client, error) {
	return OpenAll(ctx, []netip.AddrPort{address}, workload, threads)
}

// OpenAll is Open with each thread's connections spread over several servers.
func OpenAll(ctx context.Context, addresses []netip.AddrPort, workload Workload, threads int) (c *Client, err error) {
	c = &Client{}
	threads = min(threads, workload.Connections)
	for i := range threads {
		l, err := newLoop(addresses, workload, (workload.Connections+i)/threads)
		if err != nil {
			c.Close()
			return nil, err
		}
		l.turn = i * len(workload.Requests) / threads
		c.loops = append(c.loops, l)
	}
	if workload.GiveUp > 0 {
		c.Opening = NewResult()
		growDescriptorTable(c.loops[0].epoll, workload.Connections)
		return c, nil
	}
	// More at once could overflow a listener's backlog, which costs a second.
	const handshakes = 256
	c.Opening, err = c.run(ctx, func(_ int, l *loop) schedule {
		return schedule{requests: len(l.conns), inFlight: max(handshakes/threads, 1)}
	})
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Saturate sends each connection's next request as soon as it has a reply.
func (c *Client) Saturate(ctx context.Context, length time.Duration) (Result, error) {
	return c.run(ctx, func(_ int, l *loop) schedule { return schedule{length: length, inFlight: len(l.conns)} })
}

// Pace sends requests at even intervals, however the server answers. Latency
// counts from when a request was due, even if it had to wait for a connection.
func (c *Client) Pace(ctx context.Context, length time.Duration, perSecond float64) (Result, error) {
	return c.run(ctx, func(i int, _ *loop) schedule {
		plan := c.paced(i, perSecond)
		plan.requests, plan.span = max(int(float64(length)/plan.interval), 1), length/Spans
		return plan
	})
}

// PaceDuring is Pace for as long as work runs. Every request that is due by then is still sent.
func (c *Client) PaceDuring(ctx context.Context, perSecond float64, work func() error) (Result, error) {
	var over atomic.Bool
	worked := make(chan error)
	go func() {
		err := work()
		over.Store(true)
		worked <- err
	}()
	result, err := c.run(ctx, func(i int, _ *loop) schedule {
		plan := c.paced(i, perSecond)
		plan.requests, plan.over = math.MaxInt, &over
		return plan
	})
	return result, errors.Join(err, <-worked)
}

// paced returns one loop's share of a rate.
func (c *Client) paced(loop int, perSecond float64) schedule {
	gap := float64(time.Second) / perSecond
	return schedule{offset: gap * float64(loop), interval: gap * float64(len(c.loops)), inFlight: len(c.loops[loop].conns)}
}

func (c *Client) run(ctx context.Context, plan func(int, *loop) schedule) (Result, error) {
	var running sync.WaitGroup
	errs := make([]error, len(c.loops))
	for i, l := range c.loops {
		running.Go(func() { errs[i] = l.run(ctx, plan(i, l)) })
	}
	running.Wait()
	total := NewResult()
	for _, l := range c.loops {
		total.Add(l.result)
		total.Elapsed, total.Busy = max(total.Elapsed, l.result.Elapsed), max(total.Busy, l.result.Busy)
	}
	return total, errors.Join(errs...)
}

// Close resets the connections, so that none stays in TIME_WAIT.
func (c *Client) Close() {
	for _, l := range c.loops {
		l.close()
	}
	c.loops = nil
}

// Get returns a request with a Host and the given header lines.
func Get(path string, fields ...string) []byte {
	lines := append([]string{"GET " + path + " HTTP/1.1", "Host: localhost"}, fields...)
	return []byte(strings.Join(lines, "\r\n") + "\r\n\r\n")
}
