package sessionsuite

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/load"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

// memory compares a system that has one session with the same system just after it has got many.
func (s *suite) memory(ctx context.Context, m *contest.Match) error {
	weft, err := s.startWeft(ctx, m, s.Contenders[0].Value.build, m.Setup("weft"))
	if err != nil {
		return err
	}
	_, first, err := fetch(ctx, weft.URL(beginPath), "")
	if err != nil {
		return err
	}
	without, err := memoryByRole(ctx, m, weft)
	if err != nil {
		return err
	}
	began := time.Now()
	begun, err := s.populate(ctx, m, weft)
	if err != nil {
		return err
	}
	took := time.Since(began)
	with, err := memoryByRole(ctx, m, weft)
	if err != nil {
		return err
	}
	began = time.Now()
	if body, _, err := fetch(ctx, weft.URL(readPath), first); err != nil || body != profile {
		return cmp.Or(err, fmt.Errorf("the first session came back as %q", body))
	}
	back := time.Since(began)

	table := m.NewTable("Processes", report.Column{Key: "pss_mib_without", Title: "PSS MiB without", Decimals: 1},
		report.Column{Key: "pss_mib_with", Title: "PSS MiB with", Decimals: 1}, report.Column{Key: "pss_mib_added", Title: "Added MiB", Decimals: 1})
	for _, role := range []string{servers.RoleWorker, servers.RoleICM, servers.RoleCentral} {
		table.Rows = append(table.Rows, report.NewRow(role, map[string]float64{
			"pss_mib_without": without[role], "pss_mib_with": with[role], "pss_mib_added": with[role] - without[role],
		}))
	}
	table.Notes = []string{
		fmt.Sprintf("%s sessions began in %.1f s, on %d worker(s). Memory is read at once, while the latest are still active.",
			report.Number(begun).Format(0), took.Seconds(), s.workers),
		fmt.Sprintf("The first session was then read in %.1f ms, on a new connection.", contest.Millis(back)),
	}
	m.Rig.Report.Add(table)
	return nil
}

func (s *suite) populate(ctx context.Context, m *contest.Match, weft *servers.Weft) (begun int64, err error) {
	workload := load.Workload{Request: load.Get(beginPath), ReplyLength: len(writtenReply), Connections: 4 * connections}
	client, err := load.Open(ctx, weft.Address, workload, m.Placement.LoadThreads)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	begun, err = client.Opening.Replies, client.Opening.FirstError
	for err == nil && begun < int64(s.inactive) {
		var result load.Result
		result, err = client.Saturate(ctx, time.Second/4)
		begun, err = begun+result.Replies, cmp.Or(err, result.FirstError)
	}
	return begun, err
}

// memoryByRole is in MiB.
func memoryByRole(ctx context.Context, m *contest.Match, weft *servers.Weft) (map[string]float64, error) {
	processes, err := weft.Processes()
	if err := cmp.Or(err, m.Settle(ctx)); err != nil {
		return nil, err
	}
	byRole := map[string]float64{}
	for _, p := range processes {
		bytes, err := rig.Group{p.PID}.Memory()
		if err != nil {
			return nil, err
		}
		byRole[p.Role] += float64(bytes) / rig.MiB
	}
	return byRole, nil
}
