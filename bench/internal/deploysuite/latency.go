package deploysuite

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/load"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/stats"
)

const (
	keyP50      = "p50_us"
	keyP99      = "p99_us"
	keyP999     = "p999_us"
	keyLongest  = "longest_us"
	keyRatio    = "p99_over_steady"
	keySeconds  = "seconds"
	keyRequests = "requests"
	keyErrors   = "errors"
)

const echoed = "order=4711&article=42&amount=3"

var posts = load.Workload{
	Request:     fmt.Appendf(nil, "POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(echoed), echoed),
	ReplyLength: len(echoed), Body: echoed, Connections: 32 * instanceCount,
}

// phase is a state of the system in which latency is measured.
type phase struct {
	label string
	play  func() (load.Result, error)
	total load.Result
}

func (p *phase) String() string { return p.label }

func (s *suite) latency(ctx context.Context, m *contest.Match) error {
	sys, err := s.newSystem(ctx, m, s.sizeMB)
	if err != nil {
		return err
	}
	var addresses []netip.AddrPort
	for _, instance := range sys.instances {
		addresses = append(addresses, instance.Address)
	}
	client, err := load.OpenAll(ctx, addresses, posts, m.Placement.LoadThreads)
	if err != nil {
		return err
	}
	defer client.Close()
	most, err := highestRate(ctx, client, m.RoundLength/8)
	if err != nil {
		return err
	}
	rate := most / 2
	phases := []*phase{
		{"Steady", func() (load.Result, error) { return client.Pace(ctx, m.RoundLength, rate) }, load.NewResult()},
		{"During `weft deploy`", func() (load.Result, error) { return sys.deployUnderLoad(ctx, client, rate) }, load.NewResult()},
	}
	series, err := rig.Alternate(ctx, m.Rounds, phases, func(p *phase) (rig.Sample, error) {
		result, err := p.play()
		if err != nil {
			return nil, err
		}
		p.total.Add(result)
		return rig.Sample{
			keyP50: result.Percentile(50, time.Microsecond), keyP99: result.Percentile(99, time.Microsecond),
			keyP999: result.Percentile(99.9, time.Microsecond), keySeconds: result.Elapsed.Seconds(),
		}, nil
	})
	if err != nil {
		return err
	}
	t := latencyTable(m, phases, series)
	t.Notes = []string{fmt.Sprintf("Medians of %d rounds at %s POSTs/s, half of what the system reaches. The last three columns are of all rounds.",
		m.Rounds, report.Number(rate).Format(0))}
	m.Rig.Report.Add(t)
	return nil
}

// highestRate returns the median rate of a few runs in which each connection sends as fast as it can.
func highestRate(ctx context.Context, client *load.Client, length time.Duration) (float64, error) {
	rates := make([]float64, 5)
	for i := range rates {
		result, err := client.Saturate(ctx, length)
		if err == nil {
			err = result.FirstError
		}
		if err != nil {
			return 0, err
		}
		rates[i] = result.PerSecond()
	}
	return stats.Median(rates), nil
}

func (s *system) deployUnderLoad(ctx context.Context, client *load.Client, rate float64) (load.Result, error) {
	next, err := s.build()
	if err != nil {
		return load.Result{}, err
	}
	runtime.GC() // of the release's bytes, which would else hold up the load
	return client.PaceDuring(ctx, rate, func() error {
		_, err := s.deploy(ctx, next)
		return err
	})
}

// latencyTable also fails the run if a request did.
func latencyTable(m *contest.Match, phases []*phase, series []rig.Series) report.Table {
	t := m.NewTable("State",
		report.Column{Key: keySeconds, Title: "Seconds", Decimals: 2},
		report.Column{Key: keyP50, Title: "p50 µs"},
		report.Column{Key: keyP99, Title: "p99 µs"},
		report.Column{Key: keyRatio, Title: "÷ steady", Decimals: 2, Spread: true},
		report.Column{Key: keyP999, Title: "p99.9 µs"},
		report.Column{Key: keyLongest, Title: "Longest µs"},
		report.Column{Key: keyRequests, Title: "Requests"},
		report.Column{Key: keyErrors, Title: "Errors"})
	for i, p := range phases {
		if i > 0 {
			series[i][keyRatio] = stats.Ratios(series[i][keyP99], series[0][keyP99])
		}
		row := series[i].Row(p.label)
		row.Set(keyLongest, p.total.Percentile(100, time.Microsecond))
		row.Set(keyRequests, float64(p.total.Requests()))
		row.Set(keyErrors, float64(p.total.Errors))
		t.Rows = append(t.Rows, row)
		if p.total.Errors > 0 {
			m.Rig.Fail(fmt.Errorf("%s: %s: %d errors, first: %w", m.ID, p, p.total.Errors, p.total.FirstError))
		}
	}
	return t
}
