package cachesuite

import (
	"context"
	"fmt"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/bench/internal/stats"
)

const (
	keyNanos       = "ns"
	keyAllocations = "allocations"
	keyMissed      = "missed_percent"
	keyMemory      = "pss_mib"
)

type workload struct {
	keys, size, callers int
	writes              bool
}

type player struct {
	rig.Entry[contender]
	worker workerSocket
}

// prepare gives reads room for all keys, and writes about as many entries as the small region holds.
func (w workload) prepare(ctx context.Context, m *contest.Match, entry rig.Entry[contender]) (player, error) {
	spec := storeSpec{Kind: entry.Value.kind, Region: largeRegion, Entries: 2 * w.keys}
	if w.writes {
		spec.Region, spec.Entries = smallRegion, smallSize*7/8/(w.size+48)
	}
	if start := entry.Value.redis; start != nil {
		server, err := start(ctx, m.Rig, m.Setup(entry.FileName()+"-server"))
		if err != nil {
			return player{}, err
		}
		m.Keep(server.Stop, server.Group...)
		spec.Address = server.Address.String()
	}
	_, workers, err := startWorkers(ctx, m, entry.Value.build, entry.FileName(), 1)
	if err != nil {
		return player{}, err
	}
	_, err = workers[0].ask(ctx, order{Open: &spec, Keys: w.keys, Size: w.size, Fill: !w.writes || spec.Kind != redisStore})
	return player{entry, workers[0]}, err
}

func (w workload) order(length time.Duration) order {
	if w.writes {
		return order{Keys: w.keys, Size: w.size, Callers: w.callers, Write: length}
	}
	return order{Keys: w.keys, Size: w.size, Callers: w.callers, Read: length}
}

func (s *suite) speed(w workload) func(context.Context, *contest.Match) error {
	return func(ctx context.Context, m *contest.Match) error {
		var players []player
		for _, entry := range s.Contenders {
			p, err := w.prepare(ctx, m, entry)
			if err != nil {
				return fmt.Errorf("%v: %w", entry, err)
			}
			players = append(players, p)
		}
		series, err := rig.Alternate(ctx, m.Rounds, players, func(p player) (rig.Sample, error) {
			if _, err := p.worker.ask(ctx, w.order(m.RoundLength/10)); err != nil {
				return nil, err
			}
			a, err := p.worker.ask(ctx, w.order(m.RoundLength))
			count := float64(a.Operations)
			return rig.Sample{keyNanos: a.Nanos, keyAllocations: float64(a.Allocations) / count, keyMissed: 100 * float64(a.Misses) / count}, err
		})
		if err != nil {
			return err
		}
		t := m.NewTable("Cache", report.Column{Key: keyNanos, Title: "ns each", Decimals: 1},
			report.Column{Key: contest.KeyRatio, Title: players[0].Label + " ÷ this", Decimals: 3, Spread: true, Lead: players[0].Label, OfTimes: true},
			report.Column{Key: keyAllocations, Title: "Allocations each", Decimals: 2}, report.Column{Key: keyMissed, Title: "Missed %", Decimals: 2})
		t.Notes = []string{fmt.Sprintf("Medians of %d rounds of %v. Weft copies and checks each value that it reads; otter hands out the one that it holds.", m.Rounds, m.RoundLength)}
		for i, p := range players {
			if i > 0 {
				series[i][contest.KeyRatio] = stats.Ratios(series[0][keyNanos], series[i][keyNanos])
			}
			if t.Rows = append(t.Rows, series[i].Row(p.Label)); p.Name == rig.Control {
				t.Notes = append(t.Notes, rig.ControlNote(players[0].Label, series[0][keyNanos], series[i][keyNanos]))
			}
		}
		m.Rig.Report.Add(t)
		return nil
	}
}

func (s *suite) ratio(ctx context.Context, m *contest.Match) error {
	const keyWeft, keyOtter, keyLead, keyHeld = "weft_percent", "otter_percent", "points", "entries"
	_, workers, err := startWorkers(ctx, m, servers.OwnBuild(m.Rig), weftStore, 1)
	if err != nil {
		return err
	}
	t := m.NewTable("Trace", report.Column{Key: keyHeld, Title: "Entries"}, report.Column{Key: keyWeft, Title: "Weft %", Decimals: 1},
		report.Column{Key: keyOtter, Title: "otter %", Decimals: 1}, report.Column{Key: keyLead, Title: "Weft − otter", Decimals: 1})
	t.Notes = []string{fmt.Sprintf("%d requests, from an empty cache. otter may hold as much as Weft does at the end.", s.requests)}
	for _, trace := range []trace{
		{Name: "Zipf 0.99", Exponent: 0.99},
		{Name: "Zipf 0.8", Exponent: 0.8},
		{Name: "Zipf 0.99, with scans", Exponent: 0.99, Scans: true},
		{Name: "Zipf 0.99, 32 B to 4 KiB", Exponent: 0.99, Mixed: true},
		{Name: "Zipf 0.99, shifting", Exponent: 0.99, Shifts: true},
	} {
		trace.Requests = s.requests
		ours, err := workers[0].ask(ctx, order{Open: &storeSpec{Kind: weftStore, Region: smallRegion}, Replay: &trace})
		if err != nil {
			return err
		}
		spec := storeSpec{Kind: otterStore, Entries: ours.Held, Exact: true}
		if trace.Mixed {
			spec.Entries, spec.Bytes = 0, ours.HeldBytes
		}
		theirs, err := workers[0].ask(ctx, order{Open: &spec, Replay: &trace})
		if err != nil {
			return err
		}
		hits := func(a answer) float64 { return 100 - 100*float64(a.Misses)/float64(a.Operations) }
		t.Rows = append(t.Rows, report.NewRow(trace.Name, map[string]float64{
			keyHeld: float64(ours.Held), keyWeft: hits(ours), keyOtter: hits(theirs), keyLead: hits(ours) - hits(theirs),
		}))
	}
	m.Rig.Report.Add(t)
	return nil
}

func (s *suite) memory(ctx context.Context, m *contest.Match) error {
	const workerCount, keyLoads = 8, "loads"
	t := m.NewTable("Cache", report.Column{Key: keyMemory, Title: "PSS MiB"}, report.Column{Key: contest.KeyRatio, Title: "Weft ÷ this", Decimals: 2},
		report.Column{Key: keyLoads, Title: "Values loaded"})
	t.Notes = []string{fmt.Sprintf("All processes of weft up, after each worker has read %d values of 1 KiB and collected its garbage.", s.sharedEntries)}
	var shared int64
	for _, c := range []struct{ kind, label string }{{weftStore, "Weft, one of 256 MiB"}, {otterStore, "otter in each worker"}} {
		weft, workers, err := startWorkers(ctx, m, servers.OwnBuild(m.Rig), c.kind, workerCount)
		ask := func(o order) (loads int64) {
			for i := 0; err == nil && i < len(workers); i++ {
				var a answer
				a, err = workers[i].ask(ctx, o)
				loads += a.Misses
			}
			return loads
		}
		ask(order{Open: &storeSpec{Kind: c.kind, Region: largeRegion, Entries: s.sharedEntries}})
		loads := ask(order{Keys: s.sharedEntries, Size: 1 << 10, Fill: true, Rest: true})
		if err != nil {
			return err
		}
		memory, err := weft.Group.Memory()
		if err != nil {
			return err
		}
		row := report.NewRow(c.label, map[string]float64{keyMemory: float64(memory) / rig.MiB, keyLoads: float64(loads)})
		if c.kind == weftStore {
			shared = memory
		} else {
			row.Set(contest.KeyRatio, float64(shared)/float64(memory))
		}
		t.Rows = append(t.Rows, row)
	}
	m.Rig.Report.Add(t)
	return nil
}
