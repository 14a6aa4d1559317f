package locksuite

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/lockload"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

const (
	keyCycles = "cycles_per_s"
	keyListed = "listed_rows_per_s"
)

// match is a match of this suite.
type match struct {
	*contest.Match
	*options
	callers   int
	contended bool
}

// player is a contender's part in a match.
type player struct {
	contest.Player
	central *servers.Weft // nil for a peer
	agent   *lockload.Agent
	order   lockload.Order
}

// compare lets the contenders take turns at cycles of lock and unlock.
func (m *match) compare(ctx context.Context) error {
	var players []*player
	for _, c := range m.contenders {
		if m.contended && c.Value.library == lockload.Rueidis {
			continue // SET NX cannot wait; redsync is the loop around it
		}
		p, err := m.enter(ctx, c)
		if err == nil {
			knobs := []contest.Knob[lockload.Tuning]{func(lockload.Tuning) []lockload.Tuning { return c.Value.library.Tunings(m.contended) }}
			err = contest.Tune(m.Match, &p.Player, &p.order.Tuning, knobs, func() string { return p.order.Describe(m.contended) })
		}
		if err != nil {
			return fmt.Errorf("%v: %w", c, err)
		}
		players = append(players, p)
	}
	if len(players) == 0 {
		return nil
	}
	return m.alternate(ctx, players)
}

func (m *match) alternate(ctx context.Context, players []*player) error {
	score, columns := "Cycles/s", contest.LatencyColumns()
	if m.contended {
		score, columns = "Hand-offs/s", append(columns, report.Column{Key: keyCycles, Title: score})
	}
	if slices.ContainsFunc(players, func(p *player) bool { return p.order.List }) {
		columns = append(columns, report.Column{Key: keyListed, Title: "Rows listed/s"})
	}
	var ready []*contest.Player
	for _, p := range players {
		ready = append(ready, &p.Player)
	}
	table, err := m.Compare(ctx, ready, score, "cycle", columns...)
	if err == nil {
		m.Rig.Report.Add(table)
	}
	return err
}

func (m *match) newPlayer(ctx context.Context, name, label string) *player {
	p := &player{order: lockload.Order{Callers: m.callers, Length: m.RoundLength, Contended: m.contended}}
	p.Name, p.Label, p.Work = name, label, p.cycles(ctx)
	return p
}

// enter starts a contender's server and its callers.
func (m *match) enter(ctx context.Context, c rig.Entry[contender]) (p *player, err error) {
	p = m.newPlayer(ctx, c.Name, c.Label)
	setup := m.Setup(c.FileName())
	var server *servers.Server
	if c.Value.store != nil {
		server, err = c.Value.store(ctx, m.Rig, setup)
	} else if p.central, err = c.Value.build.StartCentral(ctx, m.Rig, setup); err == nil {
		server = &p.central.Server
		p.order.Token, err = p.central.Token()
	}
	if err != nil {
		return nil, err
	}
	m.Keep(server.Stop, server.Group...)
	p.order.Library, p.order.Address = c.Value.library, server.Address.String()
	if c.Value.library == lockload.WeftHTTP {
		p.order.Address = p.central.AdminAddress().String()
	}
	if p.agent, err = m.startAgent(c.Value.build, m.Rig.Profile(setup.Name, "client")); err == nil {
		p.Meter, err = m.NewMeter(setup, server.Group, p.agent.PID())
	}
	return p, err
}

func (m *match) startAgent(build servers.Build, profile []string, env ...string) (*lockload.Agent, error) {
	return contest.StartAgent[lockload.Order, lockload.Answer](m.Match, m.Placement.Load, build, lockload.CommandName, profile, env...)
}

// cycles is the player's work. On a contended key its score counts hand-offs.
func (p *player) cycles(ctx context.Context) func(time.Duration) (rig.Sample, int64, error) {
	return func(length time.Duration) (rig.Sample, int64, error) {
		order := p.order
		order.Length = length
		answer, err := p.agent.Ask(ctx, order)
		sample, seconds := contest.Tally{Count: answer.Cycles, Timing: answer.Timing}.Sample(), answer.Elapsed.Seconds()
		sample[keyCycles], sample[keyListed] = sample[contest.KeyScore], float64(answer.Listed)/seconds
		if order.Contended {
			sample[contest.KeyScore] = float64(answer.HandOffs) / seconds
		}
		return sample, answer.Cycles, err
	}
}
