// Package interfacesuite times every feature through each of its interfaces, at three sizes.
// It has no peers: it looks for work that grows faster than its job, and for an interface that lags behind the others.
package interfacesuite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
)

// feature is operations that run in order, on a system of their own.
type feature struct {
	name       string
	operations []operation
}

func (f feature) String() string { return f.name }

func features() []feature {
	return []feature{
		{"http", httpOperations()}, {"locks", lockOperations()}, {"calls", callOperations()}, {"messages", messageOperations()},
		{"deploys", deployOperations()}, {"queues", queueOperations()}, {"daemons", daemonOperations()}, {"sessions", sessionOperations()},
		{"cache", cacheOperations()}, {"tokens", tokenOperations()}, {"monitoring", monitoringOperations()},
	}
}

// sizeNames are in the order of an operation's sizes.
var sizeNames = [...]string{"small", "usual", "large"}

// operation is jobs that depend on one size.
type operation struct {
	// unit says what the sizes count.
	unit  string
	sizes [len(sizeNames)]int
	// grow brings the system from one size to the next, if the size is part of its state.
	grow func(ctx context.Context, s *system, from, to int) error
	jobs []job
}

type suite struct {
	featureNames []string
	match        string
	sizes        int
}

// Suite returns the suite.
func Suite() rig.Suite {
	s := &suite{sizes: len(sizeNames)}
	return rig.Suite{
		Name:    "interfaces",
		Summary: "Time every feature through each of its interfaces, at three sizes",
		Flags: func(flags *pflag.FlagSet) {
			flags.StringSliceVar(&s.featureNames, "features", nil, "`list` of features (default "+rig.Names(features())+")")
			flags.StringVar(&s.match, "match", "", "time only the rows whose name has this `text`")
			flags.IntVar(&s.sizes, "sizes", s.sizes, "stop after this `number` of sizes")
		},
		Run:     s.run,
		Helpers: []*cobra.Command{{Use: workerCommand, Args: cobra.MaximumNArgs(1), RunE: serve}},
	}
}

func (s *suite) run(ctx context.Context, r *rig.Rig) error {
	if s.sizes < 1 || s.sizes > len(sizeNames) {
		return fmt.Errorf("--sizes must be from 1 to %d", len(sizeNames))
	}
	chosen, err := rig.Choose("features", s.featureNames, features())
	if err != nil {
		return err
	}
	table := newTable()
	for _, f := range chosen {
		var rows []report.Row
		if rows, err = s.play(ctx, r, f); err != nil {
			err = fmt.Errorf("%s: %w", f, err)
			break
		}
		table.Rows = append(table.Rows, rows...)
	}
	if len(table.Rows) == 0 {
		return cmp.Or(err, errors.New("no row has the text of --match"))
	}
	r.Report.Add(table)
	return err
}

func newTable() report.Table {
	t := report.Table{ID: "interfaces", Title: "Every feature through each interface", Subject: "Operation, what the size counts: interface", Notes: []string{
		"One caller. Times are medians. Growth is the large time over the usual one, where the size grows tenfold.",
		"CPU is of the system, the caller and the command together, at the large size. It leaves out workers that the operation starts or ends.",
	}}
	for _, name := range sizeNames {
		t.Columns = append(t.Columns, report.Column{Key: name, Title: strings.ToUpper(name[:1]) + name[1:]}, report.Column{Key: name + "_us", Title: "µs", Decimals: 1})
	}
	t.Columns = append(t.Columns, report.Column{Key: "growth", Title: "Growth", Decimals: 1}, report.Column{Key: "large_cpu_us", Title: "CPU µs"})
	return t
}

func (s *suite) play(ctx context.Context, r *rig.Rig, f feature) (rows []report.Row, err error) {
	sys, err := startSystem(ctx, r, f.name)
	if err != nil {
		return nil, err
	}
	defer sys.close()
	for _, o := range f.operations {
		more, err := s.sweep(ctx, sys, o, pace{cmp.Or(r.Rounds, defaultRounds), cmp.Or(r.RoundLength, defaultRoundLength)})
		if err != nil {
			return nil, err
		}
		rows = append(rows, more...)
	}
	return rows, nil
}

// sweep times an operation's jobs at each size.
func (s *suite) sweep(ctx context.Context, sys *system, o operation, p pace) (rows []report.Row, err error) {
	var jobs []job
	for _, j := range o.jobs {
		if name := o.rowName(j); strings.Contains(name, s.match) {
			jobs, rows = append(jobs, j), append(rows, report.NewRow(name, nil))
		}
	}
	if len(jobs) == 0 {
		return nil, nil
	}
	var previous int
	for i, size := range o.sizes[:s.sizes] {
		if o.grow != nil {
			if err := o.grow(ctx, sys, previous, size); err != nil {
				return nil, fmt.Errorf("growing to %d %s: %w", size, o.unit, err)
			}
		}
		for n, j := range jobs {
			took, cpu, err := p.measure(ctx, sys, j.timer(sys, o.rowName(j), size))
			if err != nil {
				return nil, fmt.Errorf("%s, at %d: %w", rows[n].Name, size, err)
			}
			rows[n].Set(sizeNames[i], float64(size))
			rows[n].Set(sizeNames[i]+"_us", took)
			rows[n].Set(sizeNames[i]+"_cpu_us", cpu)
		}
		previous = size
	}
	for _, row := range rows {
		if large, measured := row.Values["large_us"]; measured {
			row.Set("growth", math.Round(float64(large/row.Values["usual_us"])*100)/100)
		}
	}
	return rows, nil
}

func (o operation) rowName(j job) string { return j.name + ", " + o.unit + ": " + j.via }

const (
	defaultRounds      = 5
	defaultRoundLength = 4 * time.Millisecond
)
