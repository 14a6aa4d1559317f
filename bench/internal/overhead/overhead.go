// Package overhead measures what a feature adds to Weft's CPU time for a small reply.
package overhead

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
	connections = 64
	// roundsPerSystem lets several sets of processes take part, as two of one program can differ by a few percent.
	roundsPerSystem = 30

	keyAdded = "added_cpu_percent"
	// keyAddedBoth includes the load generator, in whose system calls the kernel receives for the server.
	keyAddedBoth = "added_cpu_of_both_percent"
	low, high    = "_low", "_high"
)

// Variant is one way to run Weft. Command is the application's, Path has the small reply, and Config is weft.toml.
type Variant struct {
	Name, Label, Command, Path, Config string
	// Check, if there is one, makes sure that the variant is what its label says, once it has served.
	Check func(*servers.Weft) error
}

// Compare reports each variant against the first, in a table whose first column is subject.
func Compare(ctx context.Context, m *contest.Match, subject string, variants []Variant) error {
	series := make([]rig.Series, len(variants))
	for i := range series {
		series[i] = rig.Series{}
	}
	for left := m.Rounds; left > 0; left -= roundsPerSystem {
		part, err := playRounds(ctx, m, variants, min(left, roundsPerSystem))
		if err != nil {
			return err
		}
		for i := range part {
			for key, values := range part[i] {
				series[i][key] = append(series[i][key], values...)
			}
		}
	}
	m.Rig.Report.Add(table(m, subject, variants, series))
	return nil
}

// playRounds plays some of the rounds in a match of their own, and so on fresh systems.
func playRounds(ctx context.Context, whole *contest.Match, variants []Variant, rounds int) (series []rig.Series, err error) {
	err = whole.Apart(ctx, func(ctx context.Context, m *contest.Match) error {
		var players []*contest.Player
		for _, v := range variants {
			p, err := v.enter(ctx, m)
			if err != nil {
				return fmt.Errorf("%s: %w", v.Label, err)
			}
			players = append(players, p)
		}
		series, err = rig.Alternate(ctx, rounds, players, func(p *contest.Player) (rig.Sample, error) { return m.Turn(ctx, p.Meter, p.Work) })
		return err
	})
	return series, err
}

func (v Variant) enter(ctx context.Context, m *contest.Match) (*contest.Player, error) {
	setup := m.Setup(v.Name)
	setup.Command, setup.Config = v.Command, v.Config
	weft, err := servers.OwnBuild(m.Rig).Start(ctx, m.Rig, setup)
	if err != nil {
		return nil, err
	}
	m.Keep(weft.Stop, weft.Group...)
	client, err := load.Open(ctx, weft.Address, load.Workload{Request: load.Get(v.Path), ReplyLength: len(site.Greeting), Connections: connections}, m.Placement.LoadThreads)
	if err != nil {
		return nil, err
	}
	m.Keep(client.Close)
	p := &contest.Player{Name: v.Name, Label: v.Label, Work: func(length time.Duration) (rig.Sample, int64, error) {
		result, err := client.Saturate(ctx, length)
		if err == nil {
			err = result.FirstError
		}
		return rig.Sample{contest.KeyScore: result.PerSecond()}, result.Replies, err
	}}
	if p.Meter, err = m.NewMeter(setup, weft.Group, os.Getpid()); err != nil {
		return nil, err
	}
	if _, _, err = p.Work(2 * m.RoundLength); err == nil && v.Check != nil {
		err = v.Check(weft)
	}
	return p, err
}

func table(m *contest.Match, subject string, variants []Variant, series []rig.Series) report.Table {
	t := m.NewTable(subject,
		report.Column{Key: contest.KeyScore, Title: "Requests/s"},
		report.Column{Key: contest.KeyServerCPU, Title: "CPU µs/request", Decimals: 2},
		report.Column{Key: keyAdded, Title: "Added CPU %", Decimals: 1},
		report.Column{Key: keyAdded + low, Title: "From", Decimals: 1},
		report.Column{Key: keyAdded + high, Title: "To", Decimals: 1},
		report.Column{Key: keyAddedBoth, Title: "With the load's %", Decimals: 1},
		report.Column{Key: keyAddedBoth + low, Title: "From", Decimals: 1},
		report.Column{Key: keyAddedBoth + high, Title: "To", Decimals: 1})
	t.Notes = []string{fmt.Sprintf("Medians of %d rounds of %v. From and To are the median's 95%% confidence interval.", m.Rounds, m.RoundLength)}
	// The number of rounds below the true median is binomial; this is two of its standard deviations, as a share.
	margin := min(1/math.Sqrt(float64(m.Rounds)), 0.5)
	for i, v := range variants {
		row := series[i].Row(v.Label)
		if i > 0 {
			for key, shares := range added(series[0], series[i]) {
				for end, q := range map[string]float64{"": 0.5, low: 0.5 - margin, high: 0.5 + margin} {
					row.Set(key+end, 100*stats.Quantile(shares, q))
				}
			}
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// added returns the further CPU time in each round, as a share of the base's server's.
func added(base, variant rig.Series) map[string][]float64 {
	shares := map[string][]float64{}
	for round, whole := range base[contest.KeyServerCPU] {
		server := variant[contest.KeyServerCPU][round] - whole
		client := variant[contest.KeyClientCPU][round] - base[contest.KeyClientCPU][round]
		shares[keyAdded], shares[keyAddedBoth] = append(shares[keyAdded], server/whole), append(shares[keyAddedBoth], (server+client)/whole)
	}
	return shares
}
