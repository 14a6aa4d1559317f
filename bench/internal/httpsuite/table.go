package httpsuite

import (
	"fmt"
	"time"

	"github.com/weft/weft/bench/internal/load"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/stats"
)

const (
	keyThroughput   = "requests_per_s"
	keyRatio        = "first_over_this"
	keyCPU          = "cpu_us_per_request"
	keyMemory       = "pss_mib"
	keyLoadCPU      = "load_cpu_percent"
	keySaturatedP50 = "saturated_p50_us"
	keySaturatedP99 = "saturated_p99_us"
	keyP50          = "p50_us"
	keyP99          = "p99_us"
	keyP999         = "p999_us"
	keyRoundP99     = "round_p99_us"
	keyRate         = "paced_requests_per_s"
	keyErrors       = "errors"
)

// busyLoad is the generator's use of its CPU, in percent, from which it may be the limit.
const busyLoad = 90

// percentile is in microseconds.
func percentile(result load.Result, percent float64) float64 {
	return result.Percentile(percent, time.Microsecond)
}

func (m *match) columns() []report.Column {
	columns := []report.Column{
		{Key: keyThroughput, Title: "Requests/s"},
		report.LeadColumn(keyRatio, m.players[0].Label),
		{Key: keyCPU, Title: "CPU µs/request", Decimals: 1},
	}
	if m.scenario.Connections == 1 {
		columns = append(columns, report.Column{Key: keySaturatedP50, Title: "Back-to-back p50 µs", Decimals: 1})
	} else {
		columns = append(columns, report.Column{Key: keySaturatedP99, Title: "Back-to-back p99 µs"})
	}
	return append(columns, []report.Column{
		{Key: keyP50, Title: "p50 µs"},
		{Key: keyP99, Title: "p99 µs"},
		{Key: keyP999, Title: "p99.9 µs"},
		{Key: keyRoundP99, Title: "Median round's p99 µs"},
		{Key: keyMemory, Title: "PSS MiB", Decimals: 1},
		{Key: keyLoadCPU, Title: "Load CPU %"},
		{Key: keyErrors, Title: "Errors"},
	}...)
}

func (m *match) table(series []rig.Series) report.Table {
	t := report.Table{
		ID:      m.id(),
		Title:   m.scenario.title + "; " + m.placement.Describe(),
		Subject: "Server",
		Columns: m.columns(),
		Notes: []string{fmt.Sprintf("%d rounds of %v. Latency is at %s requests/s, from %s requests to each server.",
			m.scenario.rounds, m.scenario.roundLength, report.Number(m.rate).Format(0),
			report.Number(m.players[0].paced.Replies+m.players[0].paced.Errors).Format(0))},
	}
	first := series[0][keyThroughput]
	for i, p := range m.players {
		if i > 0 {
			series[i][keyRatio] = stats.Ratios(first, series[i][keyThroughput])
		}
		all := load.NewResult()
		for _, part := range []load.Result{p.preparing, p.saturated, p.paced} {
			all.Add(part)
		}
		row := series[i].Row(p.Label)
		row.Set(keyP50, percentile(p.paced, 50))
		row.Set(keyP99, percentile(p.paced, 99))
		row.Set(keyP999, percentile(p.paced, 99.9))
		row.Set(keyRate, m.rate)
		row.Set(keyErrors, float64(all.Errors))
		t.Rows = append(t.Rows, row)

		if p.Name == rig.Control {
			t.Notes = append(t.Notes, rig.ControlNote(m.players[0].Label, first, series[i][keyThroughput]))
		} else if row.Values[keyLoadCPU] >= busyLoad {
			t.Notes = append(t.Notes, fmt.Sprintf("The load generator was nearly out of CPU against %s, which may be faster than shown.", p))
		}
		if all.Errors > 0 {
			t.Notes = append(t.Notes, fmt.Sprintf("The first error of %s: `%v`.", p, all.FirstError))
			if p.Value.isWeft {
				m.rig.Fail(fmt.Errorf("%s: %s had %d errors, first: %w", m.id(), p, all.Errors, all.FirstError))
			}
		}
		t.Notes = append(t.Notes, p.perf.Notes(p.Label, p.saturated.Replies, "requests")...)
	}
	return t
}
