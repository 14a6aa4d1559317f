package daemonsuite

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/daemonload"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/client"
)

// usage is what a process has taken by the end of a time of rest, and during it.
type usage struct{ bytes, cpuPercent float64 }

// idle compares a system without daemons with the same system when it has many.
func (s *suite) idle(ctx context.Context, m *contest.Match) error {
	weft, err := startWeft(ctx, m, s.Contenders[0].Value.build, m.Setup("weft"))
	if err != nil {
		return err
	}
	processes, err := weft.Processes()
	if err != nil {
		return err
	}
	without, err := s.rest(ctx, m, processes)
	if err != nil {
		return err
	}
	began := time.Now()
	c, _, err := populate(ctx, weft, s.idleDaemons)
	if err != nil {
		return err
	}
	populating := time.Since(began)
	c.Close()
	with, err := s.rest(ctx, m, processes)
	if err != nil {
		return err
	}
	listing, err := timeListing(weft, s.idleDaemons)
	if err != nil {
		return err
	}

	table := m.NewTable("Process",
		report.Column{Key: "pss_mib_without", Title: "PSS MiB without", Decimals: 1},
		report.Column{Key: "pss_mib_with", Title: "PSS MiB with", Decimals: 1},
		report.Column{Key: "bytes_per_daemon", Title: "Bytes per daemon"},
		report.Column{Key: "cpu_percent_without", Title: "% of a core without", Decimals: 3},
		report.Column{Key: "cpu_percent_with", Title: "% of a core with", Decimals: 3})
	for i, p := range append(processes, servers.Status{Role: "all"}) {
		table.Rows = append(table.Rows, report.NewRow(p.Role, map[string]float64{
			"pss_mib_without": without[i].bytes / rig.MiB, "pss_mib_with": with[i].bytes / rig.MiB,
			"bytes_per_daemon":    (with[i].bytes - without[i].bytes) / float64(s.idleDaemons),
			"cpu_percent_without": without[i].cpuPercent, "cpu_percent_with": with[i].cpuPercent,
		}))
	}
	table.Notes = []string{
		fmt.Sprintf("%s daemons, each of which has handled a message and saved a total. CPU time is over %v of rest, and memory is read at its end.",
			report.Number(s.idleDaemons).Format(0), s.idleTime),
		fmt.Sprintf("Starting them and asking each took %.1f s. `weft daemons` lists them in %.2f s.", populating.Seconds(), listing.Seconds()),
	}
	m.Rig.Report.Add(table)
	return nil
}

// populate starts counters and adds 1 to each. The caller closes the client.
func populate(ctx context.Context, weft *servers.Weft, count int) (*client.Client, []*client.Daemon, error) {
	c, err := weft.Dial(ctx)
	if err != nil {
		return nil, nil, err
	}
	daemons, err := daemonload.StartCounters(ctx, c, count)
	if err == nil {
		err = addOne(ctx, daemons, 1)
	}
	if err != nil {
		c.Close()
	}
	return c, daemons, err
}

// addOne returns when every daemon has answered with the total that it should now have.
func addOne(ctx context.Context, daemons []*client.Daemon, want int64) error {
	return daemonload.Each(len(daemons), func(n int) error {
		ctx, cancel := context.WithTimeout(ctx, rig.Patience)
		defer cancel()
		reply, err := daemons[n].Ask(ctx, daemonload.Add(1))
		if total, _ := daemonload.Total(reply); err == nil && total != want {
			err = fmt.Errorf("the daemon %s has a total of %d, not %d", daemons[n].ID(), total, want)
		}
		return err
	})
}

// rest returns each process's usage, and last the sum.
func (s *suite) rest(ctx context.Context, m *contest.Match, processes []servers.Status) ([]usage, error) {
	read := func() (all []usage, err error) {
		var sum usage
		for _, p := range processes {
			cpu, err := rig.Group{p.PID}.CPU()
			memory, memoryErr := rig.Group{p.PID}.Memory()
			if err := cmp.Or(err, memoryErr); err != nil {
				return nil, err
			}
			u := usage{float64(memory), 100 * cpu.Seconds() / s.idleTime.Seconds()}
			all, sum = append(all, u), usage{sum.bytes + u.bytes, sum.cpuPercent + u.cpuPercent}
		}
		return append(all, sum), nil
	}
	// What the last work left behind, such as a checkpoint, is not the cost of rest.
	if err := cmp.Or(rig.Sleep(ctx, s.idleTime/5), m.Settle(ctx)); err != nil {
		return nil, err
	}
	before, err := read()
	if err := cmp.Or(err, rig.Sleep(ctx, s.idleTime)); err != nil {
		return nil, err
	}
	after, err := read()
	for i := range after {
		after[i].cpuPercent -= before[i].cpuPercent
	}
	return after, err
}

func timeListing(weft *servers.Weft, daemons int) (time.Duration, error) {
	began := time.Now()
	output, err := weft.Command("daemons").Output()
	took := time.Since(began)
	if rows := bytes.Count(output, []byte("\n")) - 1; err == nil && rows != daemons {
		err = fmt.Errorf("it lists %d of %d", rows, daemons)
	}
	if err != nil {
		return 0, fmt.Errorf("weft daemons: %w", err)
	}
	return took, nil
}
