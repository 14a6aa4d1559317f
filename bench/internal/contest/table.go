package contest

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/stats"
)

// The keys of samples.
const (
	// KeyScore is the rate by which contenders are compared.
	KeyScore     = "score_per_s"
	KeyRatio     = "first_over_this"
	KeyServerCPU = "server_cpu_us_each"
	KeyClientCPU = "client_cpu_us_each"
	KeyMillis    = "ms"
)

// Millis converts a duration.
func Millis(d time.Duration) float64 { return rig.Micros(d) / 1000 }

// NewTable returns the match's table, without rows.
func (m *Match) NewTable(subject string, columns ...report.Column) report.Table {
	return report.Table{ID: m.ID, Title: m.Title + "; " + m.Placement.Describe(), Subject: subject, Columns: columns}
}

// Player is a contender that is ready for its turns.
type Player struct {
	Name, Label string
	Meter       *Meter
	// Work is as for Match.Turn. Its sample has KeyScore.
	Work func(time.Duration) (rig.Sample, int64, error)
	// Settings, if any were tried, is what Tune said of them.
	Settings string
}

func (p *Player) String() string { return p.Label }

// Compare lets the players take turns and returns their table. Score is the title of
// KeyScore, unit names one operation, and more are the columns after those of CPU time.
func (m *Match) Compare(ctx context.Context, players []*Player, score, unit string, more ...report.Column) (report.Table, error) {
	series, err := rig.Alternate(ctx, m.Rounds, players, func(p *Player) (rig.Sample, error) { return m.Turn(ctx, p.Meter, p.Work) })
	if err != nil {
		return report.Table{}, err
	}
	t := m.NewTable("Server, client", append([]report.Column{
		{Key: KeyScore, Title: score},
		report.LeadColumn(KeyRatio, players[0].Label),
		{Key: KeyServerCPU, Title: "Server CPU µs/" + unit, Decimals: 3},
		{Key: KeyClientCPU, Title: "Client CPU µs/" + unit, Decimals: 3},
	}, more...)...)
	t.Notes = []string{fmt.Sprintf("Medians of %d rounds of %v.", m.Rounds, m.RoundLength)}
	first := series[0][KeyScore]
	for i, p := range players {
		if i > 0 {
			series[i][KeyRatio] = stats.Ratios(first, series[i][KeyScore])
		}
		t.Rows = append(t.Rows, series[i].Row(p.Label))
		if p.Settings != "" {
			t.Notes = append(t.Notes, fmt.Sprintf("%v has %s.", p, p.Settings))
		}
		if p.Name == rig.Control {
			t.Notes = append(t.Notes, rig.ControlNote(players[0].Label, first, series[i][KeyScore]))
		}
		t.Notes = append(t.Notes, p.Meter.perf.Notes(p.Label, p.Meter.count, unit+"s")...)
	}
	return t, nil
}

// Timings is the table of a scenario that times one event in each round, under KeyMillis.
func (m *Match) Timings(subject string, labels []string, series []rig.Series) report.Table {
	const keyP90, keyMost = "p90_ms", "longest_ms"
	t := m.NewTable(subject, report.Column{Key: KeyMillis, Title: "Median ms", Decimals: 2, Spread: true},
		report.Column{Key: keyP90, Title: "p90 ms", Decimals: 2}, report.Column{Key: keyMost, Title: "Longest ms", Decimals: 2})
	t.Notes = []string{fmt.Sprintf("%d rounds.", m.Rounds)}
	for i, label := range labels {
		row := series[i].Row(label)
		row.Set(keyP90, stats.Quantile(series[i][KeyMillis], 0.9))
		row.Set(keyMost, stats.Quantile(series[i][KeyMillis], 1))
		t.Rows = append(t.Rows, row)
	}
	return t
}

// Command is a command line to time, and all that it must print.
type Command struct {
	Label, Output string
	New           func() *exec.Cmd
}

func (c Command) String() string { return c.Label }

// TimeCommands reports how long commands take from start to exit, beside one that does nothing.
func (m *Match) TimeCommands(ctx context.Context, commands ...Command) error {
	commands = append(commands, Command{Label: "true", New: func() *exec.Cmd { return exec.Command("true") }})
	series, err := rig.Alternate(ctx, m.Rounds, commands, func(c Command) (rig.Sample, error) {
		cmd, start := c.New(), time.Now()
		output, err := cmd.CombinedOutput()
		took := time.Since(start)
		if err != nil {
			return nil, fmt.Errorf("%w: %s", err, output)
		}
		if string(output) != c.Output {
			return nil, fmt.Errorf("it printed %q, not %q", output, c.Output)
		}
		return rig.Sample{KeyMillis: Millis(took)}, nil
	})
	if err != nil {
		return err
	}
	var labels []string
	for _, c := range commands {
		labels = append(labels, "`"+c.Label+"`")
	}
	m.Rig.Report.Add(m.Timings("Command", labels, series))
	return nil
}
