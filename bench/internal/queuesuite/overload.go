package queuesuite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/load"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/bench/internal/site"
	"github.com/weft/weft/bench/internal/stats"
)

const (
	// capacity, in replies a second, is that of slots that are never empty.
	capacity   = float64(site.Slots * time.Second / site.WorkTime)
	urgentRate = capacity / 10
	giveUp     = time.Second
	// lateShare, in percent, is how many requests may leave late before a note doubts the run.
	lateShare = 1
)

const (
	keyInTime      = "in_time_percent"
	keyWorst       = "worst_fifth_percent"
	keyP50         = "normal_p50_ms"
	keyP99         = "normal_p99_ms"
	keyUrgent      = "high_in_time_percent"
	keyUrgentP99   = "high_p99_ms"
	keyUnloadedP99 = "unloaded_p99_ms"
	keyUrgentRatio = "high_over_unloaded"
	keyRefused     = "refused_percent"
	keyAbandoned   = "abandoned_percent"
	keyCPU         = "server_cpu_percent"
	keyLoadCPU     = "load_cpu_percent"
	keyLate        = "sent_late_percent"
	keyErrors      = "errors"
)

var overloadColumns = []report.Column{
	{Key: keyInTime, Title: "In time, % of capacity", Decimals: 1},
	{Key: keyWorst, Title: "Worst fifth", Decimals: 1},
	{Key: keyP50, Title: "Normal p50 ms"},
	{Key: keyP99, Title: "Normal p99 ms"},
	{Key: keyUrgent, Title: "High in time %", Decimals: 1},
	{Key: keyUrgentP99, Title: "High p99 ms", Decimals: 1},
	{Key: keyUrgentRatio, Title: "÷ unloaded", Decimals: 2},
	{Key: keyRefused, Title: "Refused %"},
	{Key: keyAbandoned, Title: "Gave up %"},
	{Key: keyCPU, Title: "Server CPU %"},
	{Key: keyLoadCPU, Title: "Load CPU %"},
	{Key: keyLate, Title: "Sent late %", Decimals: 1},
	{Key: keyErrors, Title: "Errors"},
}

// memoryColumn is for the reading after this many fifths of a run.
func memoryColumn(fifths int) report.Column {
	percent := 100 * fifths / load.Spans
	return report.Column{Key: fmt.Sprintf("rss_mib_at_%d", percent), Title: fmt.Sprintf("At %d%%", percent), Decimals: 1}
}

// workload has a connection for every request that can be waiting, and some for those being given up.
func workload(path string, perSecond float64) load.Workload {
	return load.Workload{Request: load.Get(path), ReplyLength: len(site.Greeting), Body: site.Greeting,
		GiveUp: giveUp, Connections: int(1.05 * perSecond * giveUp.Seconds())}
}

// flood is a match at one arrival rate.
type flood struct {
	*contest.Match
	rate  float64
	notes []string
}

func (s *suite) overload(times float64) func(context.Context, *contest.Match) error {
	return func(ctx context.Context, m *contest.Match) error {
		f := flood{Match: m, rate: times * capacity}
		if err := m.Rig.CheckConnections(f.connections()); err != nil {
			m.Rig.Report.Skip("scenario "+m.Name, err)
			return nil
		}
		series, err := rig.Alternate(ctx, m.Rounds, s.Contenders, func(c rig.Entry[contender]) (rig.Sample, error) { return f.turn(ctx, c) })
		if err == nil {
			f.report(s.Contenders, series)
		}
		return err
	}
}

func (f *flood) connections() int { return workload(site.WorkPath, f.rate).Connections }

// turn has a server of its own, so that each one begins with no memory of overload.
func (f *flood) turn(ctx context.Context, c rig.Entry[contender]) (rig.Sample, error) {
	setup := f.Setup(c.FileName())
	setup.Connections = f.connections()
	server, front, err := c.Value.start(ctx, f.Rig, setup)
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	seen, err := f.observe(ctx, server, front)
	if err != nil {
		return nil, err
	}
	all := load.NewResult()
	all.Add(seen.normal)
	all.Add(seen.urgent)
	sample := f.sample(seen, all)
	if all.Add(seen.unloaded); all.Errors > 0 {
		f.notes = append(f.notes, fmt.Sprintf("The first error of %s: `%v`.", c, all.FirstError))
		if c.Value.peer == nil {
			f.Rig.Fail(fmt.Errorf("%s: %s had %d errors, first: %w", f.ID, c, all.Errors, all.FirstError))
		}
	}
	sample[keyErrors] = float64(all.Errors)
	if sample[keyLate] > lateShare {
		f.notes = append(f.notes, fmt.Sprintf("**The load generator did not keep to the rate** against %s; give it more CPUs or a quieter machine.", c))
	}
	return sample, nil
}

type observation struct {
	unloaded, urgent, normal load.Result
	// cpu is the server's, and memory that of its front process at the start and after each span.
	cpu    time.Duration
	memory [load.Spans + 1]int64
}

func (f *flood) observe(ctx context.Context, server *servers.Server, front int) (seen observation, err error) {
	urgent, err := load.Open(ctx, server.Address, workload(site.UrgentPath, urgentRate), 1)
	if err != nil {
		return seen, err
	}
	defer urgent.Close()
	normal, err := load.Open(ctx, server.Address, workload(site.WorkPath, f.rate-urgentRate), f.Placement.LoadThreads)
	if err != nil {
		return seen, err
	}
	defer normal.Close()
	for _, length := range []time.Duration{f.RoundLength / 50, f.RoundLength / 5} { // the first warms up
		if seen.unloaded, err = urgent.Pace(ctx, length, urgentRate); err != nil {
			return seen, err
		}
	}

	var running sync.WaitGroup
	var urgentErr, normalErr error
	running.Go(func() { seen.urgent, urgentErr = urgent.Pace(ctx, f.RoundLength, urgentRate) })
	running.Go(func() { seen.normal, normalErr = normal.Pace(ctx, f.RoundLength, f.rate-urgentRate) })
	seen.cpu, err = server.Group.CPUDuring(func() (err error) {
		start := time.Now()
		for i := 0; i <= load.Spans && err == nil; i++ {
			if err = rig.Sleep(ctx, time.Duration(i)*f.RoundLength/load.Spans-time.Since(start)); err == nil {
				seen.memory[i], err = rig.Group{front}.Resident()
			}
		}
		return err
	})
	running.Wait()
	return seen, errors.Join(err, urgentErr, normalErr)
}

func percent(part, whole int64) float64 { return 100 * float64(part) / float64(whole) }

func (f *flood) sample(seen observation, all load.Result) rig.Sample {
	possible := int64(capacity * f.RoundLength.Seconds())
	var inTime int64
	for _, count := range all.BySpan {
		inTime += count
	}
	sample := rig.Sample{
		keyInTime:      percent(inTime, possible),
		keyWorst:       percent(slices.Min(all.BySpan[:])*load.Spans, possible),
		keyP50:         seen.normal.Percentile(50, time.Millisecond),
		keyP99:         seen.normal.Percentile(99, time.Millisecond),
		keyUrgent:      percent(seen.urgent.Replies, seen.urgent.Requests()),
		keyUrgentP99:   seen.urgent.Percentile(99, time.Millisecond),
		keyUnloadedP99: seen.unloaded.Percentile(99, time.Millisecond),
		keyRefused:     percent(all.Refused, all.Requests()),
		keyAbandoned:   percent(all.Abandoned, all.Requests()),
		keyCPU:         percent(int64(seen.cpu), int64(f.RoundLength)),
		keyLoadCPU:     100 * seen.normal.Busy,
		keyLate:        percent(all.SentLate, all.Requests()),
	}
	sample[keyUrgentRatio] = sample[keyUrgentP99] / sample[keyUnloadedP99]
	for i, bytes := range seen.memory {
		sample[memoryColumn(i).Key] = float64(bytes) / rig.MiB
	}
	return sample
}

func (f *flood) report(contenders []rig.Entry[contender], series []rig.Series) {
	t := f.NewTable("Server", slices.Insert(slices.Clone(overloadColumns), 1, report.LeadColumn(contest.KeyRatio, contenders[0].Label))...)
	t.Notes = append([]string{
		fmt.Sprintf("%d round(s) of %v at %s requests/s, of which %.0f have high priority. Capacity is %s replies/s: %d slots of %v. Clients give up after %v.",
			f.Rounds, f.RoundLength, report.Number(f.rate).Format(0), urgentRate, report.Number(capacity).Format(0), site.Slots, site.WorkTime, giveUp),
		"Latency is of the replies that came in time.",
	}, f.notes...)
	memory := report.Table{ID: f.ID + "-memory", Title: f.Title + ": RSS MiB over the run", Subject: "Server",
		Notes: []string{"Of the process in which requests wait: the ICM, net/http or HAProxy."}}
	for i := range load.Spans + 1 {
		memory.Columns = append(memory.Columns, memoryColumn(i))
	}
	for i, c := range contenders {
		if i > 0 {
			series[i][contest.KeyRatio] = stats.Ratios(series[0][keyInTime], series[i][keyInTime])
		}
		t.Rows = append(t.Rows, series[i].Row(c.Label))
	}
	memory.Rows = t.Rows
	f.Rig.Report.Add(t)
	f.Rig.Report.Add(memory)
}
