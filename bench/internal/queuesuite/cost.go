package queuesuite

import (
	"context"
	"fmt"
	"math"
	"os"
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
	costConnections = 64
	// roundsPerSystem lets several sets of processes take part, as two of one program can differ by a few percent.
	roundsPerSystem = 30

	keyAdded     = "added_cpu_percent"
	keyAddedLow  = "added_cpu_percent_low"
	keyAddedHigh = "added_cpu_percent_high"
)

type variant struct {
	name, label, command, path, config string
}

const appRoutes = `[app]
routes = ["` + site.SmallPath + `", "` + site.TightPath + `", "/reports", "/search", "/checkout", "/exports", "admin.example"]`

// variants are compared with the first.
var variants = []variant{
	{name: "none", label: "Nothing", path: site.SmallPath},
	{name: "queues", label: "Queues and routes", command: site.QueuesCommand, path: site.SmallPath, config: appRoutes},
	{name: "tight", label: fmt.Sprintf("The same, waiting for %d slots", site.Slots), command: site.QueuesCommand, path: site.TightPath, config: appRoutes},
	{name: rig.Control, label: "Nothing (control)", path: site.SmallPath},
}

func cost(ctx context.Context, m *contest.Match) error {
	series := make([]rig.Series, len(variants))
	for i := range series {
		series[i] = rig.Series{}
	}
	for left := m.Rounds; left > 0; left -= roundsPerSystem {
		part, err := costRounds(ctx, m, min(left, roundsPerSystem))
		if err != nil {
			return err
		}
		for i := range part {
			for key, values := range part[i] {
				series[i][key] = append(series[i][key], values...)
			}
		}
	}
	m.Rig.Report.Add(costTable(m, series))
	return nil
}

// costRounds plays some of the rounds in a match of their own, and so on fresh systems.
func costRounds(ctx context.Context, whole *contest.Match, rounds int) (series []rig.Series, err error) {
	err = whole.Apart(ctx, func(ctx context.Context, m *contest.Match) error {
		var players []*contest.Player
		for _, v := range variants {
			p, err := v.enter(ctx, m)
			if err != nil {
				return fmt.Errorf("%s: %w", v.label, err)
			}
			players = append(players, p)
		}
		series, err = rig.Alternate(ctx, rounds, players, func(p *contest.Player) (rig.Sample, error) { return m.Turn(ctx, p.Meter, p.Work) })
		return err
	})
	return series, err
}

func (v variant) enter(ctx context.Context, m *contest.Match) (*contest.Player, error) {
	setup := m.Setup(v.name)
	setup.Command, setup.Config = v.command, v.config
	weft, err := servers.OwnBuild(m.Rig).Start(ctx, m.Rig, setup)
	if err != nil {
		return nil, err
	}
	m.Keep(weft.Stop, weft.Group...)
	client, err := load.Open(ctx, weft.Address, load.Workload{Request: load.Get(v.path), ReplyLength: len(site.Greeting), Connections: costConnections}, m.Placement.LoadThreads)
	if err != nil {
		return nil, err
	}
	m.Keep(client.Close)
	p := &contest.Player{Name: v.name, Label: v.label, Work: func(length time.Duration) (rig.Sample, int64, error) {
		result, err := client.Saturate(ctx, length)
		if err == nil {
			err = result.FirstError
		}
		return rig.Sample{contest.KeyScore: result.PerSecond()}, result.Replies, err
	}}
	if p.Meter, err = m.NewMeter(setup, weft.Group, os.Getpid()); err != nil {
		return nil, err
	}
	_, _, err = p.Work(2 * m.RoundLength)
	return p, err
}

func costTable(m *contest.Match, series []rig.Series) report.Table {
	t := m.NewTable("Declared",
		report.Column{Key: contest.KeyScore, Title: "Requests/s"},
		report.Column{Key: contest.KeyServerCPU, Title: "CPU µs/request", Decimals: 2},
		report.Column{Key: keyAdded, Title: "Added CPU %", Decimals: 1},
		report.Column{Key: keyAddedLow, Title: "From", Decimals: 1},
		report.Column{Key: keyAddedHigh, Title: "To", Decimals: 1})
	t.Notes = []string{fmt.Sprintf("Medians of %d rounds of %v. From and To are the median's 95%% confidence interval.", m.Rounds, m.RoundLength)}
	// The number of rounds below the true median is binomial; this is two of its standard deviations, as a share.
	margin := min(1/math.Sqrt(float64(m.Rounds)), 0.5)
	for i, v := range variants {
		row := series[i].Row(v.label)
		if i > 0 {
			ratios := stats.Ratios(series[i][contest.KeyServerCPU], series[0][contest.KeyServerCPU])
			for key, q := range map[string]float64{keyAdded: 0.5, keyAddedLow: 0.5 - margin, keyAddedHigh: 0.5 + margin} {
				row.Set(key, 100*(stats.Quantile(ratios, q)-1))
			}
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}
