package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/diagnose"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/metrics"
	"github.com/weft/weft/shm"
)

// This file is a controller's page of metrics. All but the workers' own come from shared memory and /proc.

// workerScrapeTimeout is well within the 10 s that Prometheus waits by default.
const workerScrapeTimeout = 2 * time.Second

// sharedCounter is a column of a process's counters as a metric.
type sharedCounter struct {
	name, help string // the name is also its key in Status.Counters
	isGauge    bool
}

var icmCounters = []sharedCounter{
	{"requests", "HTTP requests that the ICM has read.", false},
	{"calls", "Function calls that it has read.", false},
	{"accepted", "Connections that it has accepted.", false},
	{"refused", "Requests, calls and connections that it has refused.", false},
	{"unrouted", "Requests that no route matched.", false},
	{"malformed", "Requests and calls that it could not parse.", false},
	{"timed_out", "Timeouts of requests, calls and connections.", false},
	{"bad_gateway", "Requests and calls that were lost with their worker.", false},
	{"resent", "Requests and calls that went to another worker because the first had ended.", false},
	{"log_lines_dropped", "Lines that are missing from the access log.", false},
	{"connections", "Open connections.", true},
	{"active", "Requests and calls that workers have.", true},
	{"queued", "Requests and calls that wait for a slot.", true},
	{"streams", "Open-ended replies and hijacked connections.", true},
}

var workerCounters = []sharedCounter{
	{"requests", "Requests that the worker has begun.", false},
	{"calls", "Function calls that it has begun.", false},
	{"panics", "Handlers that have panicked.", false},
	{"active", "Requests and calls that it is running.", true},
}

func (s sharedCounter) add(p metrics.Page, prefix string, value int64) {
	if s.isGauge {
		metrics.Gauge(p, prefix+s.name, s.help, value)
	} else {
		metrics.Counter(p, prefix+s.name, s.help, value)
	}
}

// keepCounts adds an ICM that has exited to the totals, which would otherwise fall while its successor serves.
func (c *controller) keepCounts(p *child) {
	for _, counter := range icmCounters {
		if p.unit.role == RoleICM && !counter.isGauge {
			c.endedCounts[counter.name] += p.counters.Sum(counters.ICM[counter.name])
		}
	}
}

// scrape returns the page. Call it without the mutex.
func (c *controller) scrape(ctx context.Context) []byte {
	page, now := metrics.NewPage(), c.snapshot()
	p := page.With("weft_instance", c.instance)
	processes := latestByName(now.Processes)
	for _, process := range processes {
		addProcess(p, process)
	}
	metrics.Runtime(p.With("process", string(RoleController)))
	metrics.Counter(p, "controller_log_lines_dropped", "The controller's own lines that its output did not take.", c.output.dropped.Load())
	if c.icm == nil {
		return page.Text()
	}
	c.addInstance(p, now.State)
	for _, traffic := range now.Applications {
		addTraffic(p.With("app", traffic.App), traffic)
	}
	for _, queue := range now.Queues {
		addQueue(p.With("queue", queue.Name), queue.Status.Status)
	}
	addRings(p, now.Rings)
	addCaches(p, c.listCaches())
	c.addWorkersOwn(ctx, p, processes)
	return page.Text()
}

// latestByName leaves one of a process and its successor: the one that serves.
func latestByName(all []ProcessFigures) (latest []ProcessFigures) {
	byName := map[string]ProcessFigures{}
	for _, process := range all {
		if other, known := byName[process.Name]; !known || other.State != StateRunning || process.State == StateRunning && process.Started.After(other.Started) {
			byName[process.Name] = process
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		latest = append(latest, byName[name])
	}
	return latest
}

func addProcess(page metrics.Page, process ProcessFigures) {
	p := page.With("process", process.Name).With("role", string(process.Role)).With("app", process.App)
	metrics.Flag(p, "process_up", "Whether the process serves.", process.State == StateRunning)
	metrics.Counter(p, "process_restarts", "Starts after the first.", process.Restarts)
	if process.PID == 0 {
		return
	}
	metrics.Gauge(p, "process_start_time_seconds", "When the process started, since 1970.", float64(process.Started.UnixMilli())/1000)
	metrics.Counter(p, "process_cpu_seconds", "Its user and system time.", process.CPU.Seconds())
	metrics.Gauge(p, "process_resident_memory_bytes", "Its resident memory, shared memory included.", process.Resident)
	if process.Role == RoleWorker {
		p := page.With("app", process.App).With("worker", process.Name)
		for _, counter := range workerCounters {
			counter.add(p, "worker_", process.Counters[counter.name])
		}
		metrics.Gauge(p, "worker_release", "The worker's release, or 0 for a binary that is not in the database.", process.Release)
		metrics.Gauge(p, "worker_load_ratio", "Its load, where 1 is full.", float64(process.Load)/protocol.FullLoad)
	}
}

func (c *controller) addInstance(p metrics.Page, state State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	metrics.Gauge(p.With("state", string(state)), "instance_state", "1 for the instance's state.", 1)
	metrics.Flag(p, "instance_drained", "Whether it is drained.", c.saved.drained)
	metrics.Flag(p, "instance_in_touch", "Whether it is in touch with central services.", c.problem == "" && c.keyed.Err() != nil)
	metrics.Gauge(p, "instance_load_ratio", "Its load, where 1 is full.", float64(c.load)/protocol.FullLoad)
	for _, counter := range icmCounters {
		counter.add(p, "icm_", c.endedCounts[counter.name]+c.countICMs(counters.ICM[counter.name]))
	}
}

func addTraffic(p metrics.Page, traffic latency.Traffic) {
	for outcome := range latency.CallFailed + 1 { // a series that begins at 0 shows its first rise
		metrics.Counter(p.With("outcome", outcome.String()), "requests", "Requests and calls that have ended.", traffic.Outcomes[outcome.String()])
	}
	metrics.Histogram(p, "request_duration_seconds", "Their time in all stages.", traffic.Stages[latency.Total])
	for stage := range latency.Total {
		if times, measured := traffic.Stages[stage]; measured {
			metrics.Histogram(p.With("stage", stage.String()), "request_stage_seconds", "Their time in one stage. lock_wait is a part of handler.", times)
		}
	}
}

func addQueue(p metrics.Page, q admission.Status) {
	metrics.Gauge(p, "queue_slots", "Slots that the workers offer.", q.Slots)
	metrics.Gauge(p, "queue_running", "Slots in use.", q.Running)
	metrics.Gauge(p, "queue_waiting", "Requests that wait for a slot.", q.Waiting)
	metrics.Gauge(p, "queue_length_limit", "How many may wait.", q.Length)
	metrics.Gauge(p, "queue_oldest_wait_seconds", "The longest wait at present.", q.Oldest.Seconds())
	metrics.Counter(p, "queue_started", "Requests that got a slot.", q.Started)
	refused := func(reason string, count int64) {
		metrics.Counter(p.With("reason", reason), "queue_refused", "Requests that got none.", count)
	}
	refused("full", q.Refused.Full)
	refused("expired", q.Refused.Expired)
	refused("shed", q.Refused.Shed)
	refused("held", q.Refused.Held)
	refused("tripped", q.Refused.Tripped)
	condition := func(name string, set bool) {
		metrics.Flag(p.With("condition", name), "queue_condition", "Whether the queue is in a condition.", set)
	}
	condition("held", q.Hold != admission.NotHeld)
	condition("overloaded", q.Overloaded)
	condition("tripped", q.Tripped)
	condition("stalled", q.Stalled)
}

func addRings(p metrics.Page, rings []RingStatus) {
	fullest := map[[2]string]float64{}
	note := func(worker, direction string, level shm.RingLevel) {
		key := [2]string{worker, direction}
		fullest[key] = max(fullest[key], float64(level.Unread)/float64(max(level.Size, 1)))
	}
	for _, ring := range rings {
		note(ring.Worker, "requests", ring.Requests)
		note(ring.Worker, "replies", ring.Replies)
	}
	for key, share := range fullest {
		metrics.Gauge(p.With("worker", key[0]).With("direction", key[1]), "ring_fill_ratio", "The unread share of the fullest ring between a worker and the event loops.", share)
	}
}

// addCaches takes the newest release's of two with one name.
func addCaches(page metrics.Page, caches []CacheStatus) {
	slices.SortStableFunc(caches, func(a, b CacheStatus) int { return b.Release - a.Release })
	seen := map[[3]string]bool{}
	for _, cache := range caches {
		key := [3]string{cache.App, cache.Name}
		if cache.Canary {
			key[2] = "true"
		}
		if seen[key] {
			continue
		}
		seen[key] = true
		p := page.With("app", cache.App).With("cache", cache.Name).With("canary", key[2])
		metrics.Gauge(p, "cache_size_bytes", "The cache's size.", cache.Size)
		metrics.Gauge(p, "cache_memory_bytes", "How much of it is in memory.", cache.Memory)
		metrics.Counter(p, "cache_hits", "Reads that found their entry.", cache.Hits)
		metrics.Counter(p, "cache_misses", "Reads that did not.", cache.Misses)
		metrics.Counter(p, "cache_stores", "Entries that were written.", cache.Stores)
		metrics.Counter(p, "cache_loads", "Runs of a loader.", cache.Loads)
		metrics.Counter(p, "cache_evictions", "Entries that made room.", cache.Evictions)
		metrics.Counter(p, "cache_invalidations", "Invalidations of entries.", cache.Invalidations)
		metrics.Counter(p, "cache_clears", "Times that it was emptied.", cache.Clears)
		metrics.Counter(p, "cache_damaged", "Entries that were dropped for a wrong sum.", cache.Damaged)
	}
}

// addWorkersOwn asks all at once. One that fails has a metric that says so, and a line in the log.
func (c *controller) addWorkersOwn(ctx context.Context, page metrics.Page, processes []ProcessFigures) {
	ctx, cancel := context.WithTimeout(ctx, workerScrapeTimeout)
	defer cancel()
	var workers []*child
	c.reading(func() {
		living := c.living(RoleWorker)
		for _, process := range processes {
			i := slices.IndexFunc(living, func(p *child) bool { return p.process.Pid == process.PID })
			if i >= 0 && process.State == StateRunning && slices.Contains(living[i].answers, diagnose.QuestionMetrics) {
				workers = append(workers, living[i])
			}
		}
	})
	texts, failures := make([][]byte, len(workers)), make([]error, len(workers))
	var asking sync.WaitGroup
	for i, worker := range workers {
		asking.Go(func() {
			texts[i], failures[i] = askWorker[[]byte](ctx, c, worker, diagnose.QuestionMetrics, struct{}{})
		})
	}
	asking.Wait()
	for i, worker := range workers {
		p, dropped := page.With("app", worker.unit.app.name).With("worker", worker.unit.name), 0
		if failures[i] == nil {
			dropped, failures[i] = p.Adopt(texts[i])
		}
		metrics.Flag(p, "worker_scrape_up", "Whether the worker's own metrics could be read.", failures[i] == nil)
		metrics.Gauge(p, "worker_scrape_dropped_series", "How many of them were left out for a clash of names.", dropped)
		if failed := failures[i] != nil; !errors.Is(failures[i], context.Canceled) && worker.scrapeFailed.Swap(failed) != failed && failed {
			c.log.Warn("cannot read a worker's metrics", "process", worker.unit.name, "error", failures[i])
		}
	}
}
