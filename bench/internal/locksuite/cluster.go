package locksuite

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/lockload"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/internal/election"
)

type clusterOptions struct {
	scenarioNames, contenderNames []string
	contenders                    []rig.Entry[replicated]
}

// replicated is a cluster and the library that calls it.
type replicated struct {
	library lockload.Library
	build   servers.Build // of the client
	start   servers.ClusterStarter
}

func (o *clusterOptions) scenarios() []contest.Scenario {
	compare := func(callers int) func(context.Context, *contest.Match) error {
		return func(ctx context.Context, m *contest.Match) error {
			return (&match{Match: m, callers: callers}).compareClusters(ctx, o.contenders)
		}
	}
	const title = "Lock + unlock of distinct keys on three members, "
	return []contest.Scenario{
		{Name: "single", Title: title + "1 caller", Rounds: 25, RoundLength: 50 * time.Millisecond, Play: compare(1)},
		{Name: "parallel", Title: title + "64 callers", Rounds: 12, RoundLength: 150 * time.Millisecond, Play: compare(64)},
		{Name: "many", Title: title + "1,024 callers", Rounds: 5, RoundLength: 500 * time.Millisecond, Play: compare(1024)},
		{Name: "failover", Title: "From kill -9 of the leader to the next grant", Rounds: 9, Play: o.failover, Once: true},
	}
}

// ClusterSuite returns the suite that compares three members with three of etcd.
func ClusterSuite() rig.Suite {
	var o clusterOptions
	return rig.Suite{
		Name:    "cluster",
		Summary: "Compare three members with three of etcd: locks, and the loss of the leader",
		Flags: func(flags *pflag.FlagSet) {
			flags.StringSliceVar(&o.scenarioNames, "scenarios", nil, "`list` of scenarios (default "+rig.Names(o.scenarios())+")")
			flags.StringSliceVar(&o.contenderNames, "contenders", []string{"weft", "etcd", "etcd-mutex"}, rig.ContendersHelp)
		},
		Run: o.run,
	}
}

func (o *clusterOptions) run(ctx context.Context, r *rig.Rig) error {
	chosen, err := rig.Choose("scenarios", o.scenarioNames, o.scenarios())
	if err != nil {
		return err
	}
	o.contenders, err = rig.Lineup(r, o.contenderNames, func(name string) (label string, c replicated, err error) {
		if build, label, ok := servers.FindBuild(r, name); ok {
			start, err := build.FindCluster()
			return label, replicated{lockload.WeftClient, build, start}, err
		}
		switch c.build = servers.OwnBuild(r); name {
		case "etcd":
			label, c.library = "etcd, two transactions", lockload.EtcdTransactions
		case "etcd-mutex":
			label, c.library = "etcd, concurrency.Mutex", lockload.EtcdMutex
		default:
			return "", c, fmt.Errorf("--contenders has no %q; choose from weft,etcd,etcd-mutex,control,weft@DIR", name)
		}
		c.start, err = servers.FindEtcd(r, 0)
		return label, c, err
	})
	if err != nil {
		return err
	}
	return contest.Run(ctx, r, "cluster", chosen)
}

func startCluster(ctx context.Context, m *contest.Match, c rig.Entry[replicated]) (*servers.Cluster, error) {
	cluster, err := c.Value.start(ctx, m.Rig, m.Setup(c.FileName()))
	m.Keep(cluster.Stop, cluster.Group()...)
	return cluster, err
}

func (m *match) compareClusters(ctx context.Context, contenders []rig.Entry[replicated]) error {
	var players []*player
	for _, c := range contenders {
		p, err := m.enterCluster(ctx, c)
		if err != nil {
			return fmt.Errorf("%v: %w", c, err)
		}
		players = append(players, p)
	}
	return m.alternate(ctx, players)
}

// enterCluster starts a cluster, and callers that are connected to its leader.
func (m *match) enterCluster(ctx context.Context, c rig.Entry[replicated]) (*player, error) {
	cluster, err := startCluster(ctx, m.Match, c)
	if err != nil {
		return nil, err
	}
	leader, err := cluster.Leader(ctx)
	if err != nil {
		return nil, err
	}
	p := m.newPlayer(ctx, c.Name, c.Label)
	p.order.Target = lockload.Target{Library: c.Value.library, Address: cluster.Members[leader].Address.String(), Token: cluster.Token}
	var env []string
	var knobs []contest.Knob[lockload.Tuning]
	if c.Value.library != lockload.WeftClient {
		if env = []string{servers.PeerGC()}; m.callers > 1 {
			knobs = append(knobs, contest.Vary(func(t *lockload.Tuning) *int { return &t.Multiplex }, 0, 2))
		}
	}
	setup := m.Setup(c.FileName())
	if p.agent, err = m.startAgent(c.Value.build, m.Rig.Profile(setup.Name, "client"), env...); err != nil {
		return nil, err
	}
	if p.Meter, err = m.NewMeter(setup, cluster.Group(), p.agent.PID()); err != nil {
		return nil, err
	}
	return p, contest.Tune(m.Match, &p.Player, &p.order.Tuning, knobs, func() string { return p.order.Connections() })
}

// failover has etcd take part with its own election timeout and with Weft's.
func (o *clusterOptions) failover(ctx context.Context, m *contest.Match) error {
	isEtcd := func(c rig.Entry[replicated]) bool { return c.Value.library != lockload.WeftClient }
	contenders := slices.DeleteFunc(slices.Clone(o.contenders), isEtcd)
	if len(contenders) < len(o.contenders) {
		for _, timeout := range []time.Duration{0, election.DefaultTimeout} {
			start, err := servers.FindEtcd(m.Rig, timeout)
			if err != nil {
				return err
			}
			label := "etcd, default election timeout"
			if timeout > 0 {
				label = fmt.Sprintf("etcd, Weft's election timeout of %v", timeout)
			}
			contenders = append(contenders, rig.Entry[replicated]{Name: "etcd", Label: label, Value: replicated{library: lockload.EtcdTransactions, start: start}})
		}
	}
	var entries []rig.Entry[failing]
	var labels []string
	for _, c := range contenders {
		cluster, err := startCluster(ctx, m, c)
		if err != nil {
			return fmt.Errorf("%v: %w", c, err)
		}
		entries, labels = append(entries, rig.Entry[failing]{Label: c.Label, Value: failing{cluster, c.Value.library}}), append(labels, c.Label)
	}
	series, err := rig.Alternate(ctx, m.Rounds, entries, func(e rig.Entry[failing]) (rig.Sample, error) {
		took, err := e.Value.killLeader(ctx)
		return rig.Sample{contest.KeyMillis: contest.Millis(took)}, err
	})
	if err == nil {
		m.Rig.Report.Add(m.Timings("Cluster", labels, series))
	}
	return err
}

type failing struct {
	*servers.Cluster
	library lockload.Library
}

// killLeader leaves the cluster whole again. Weft's client starts at the leader, and has to find the next.
// etcd's is spared that: it knows only the survivors.
func (f failing) killLeader(ctx context.Context) (time.Duration, error) {
	leader, err := f.Leader(ctx)
	if err != nil {
		return 0, err
	}
	var addresses []string
	for i := range f.Members {
		if i > 0 || f.library == lockload.WeftClient {
			addresses = append(addresses, f.Members[(leader+i)%len(f.Members)].Address.String())
		}
	}
	// The kill must fall anywhere between two heartbeats.
	if err := rig.Sleep(ctx, rand.N(100*time.Millisecond)); err != nil {
		return 0, err
	}
	target := lockload.Target{Library: f.library, Address: strings.Join(addresses, ","), Token: f.Token}
	took, err := lockload.TimeOutage(ctx, target, func() error { return f.Kill(leader) })
	if err == nil {
		err = f.Restart(ctx, leader)
	}
	if err == nil {
		_, err = f.Leader(ctx)
	}
	return took, err
}
