package messagesuite

import (
	"context"
	"fmt"
	"time"

	"github.com/weft/weft/bench/internal/callsuite"
	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/messageload"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

const (
	keyMiB  = "mib_per_s"
	keyLost = "lost"
)

func (s *suite) fanOut(subscribers, size int) func(context.Context, *contest.Match) error {
	return func(ctx context.Context, m *contest.Match) error {
		var players []*contest.Player
		first := messageload.Target{Subscribers: subscribers, Size: size}
		for i, c := range s.Contenders {
			p, tuned, err := enter(ctx, m, c, first)
			if err != nil {
				return fmt.Errorf("%v: %w", c, err)
			}
			if players = append(players, p); i == 0 {
				first = tuned
			}
		}
		table, err := m.Compare(ctx, players, "Deliveries/s", "message",
			report.Column{Key: keyMiB, Title: "MiB/s"}, report.Column{Key: keyLost, Title: "Lost in all rounds"})
		if err != nil {
			return err
		}
		for _, row := range table.Rows {
			var lost report.Number
			for _, inRound := range row.Rounds[keyLost] {
				lost += inRound
			}
			row.Values[keyLost] = lost
		}
		m.Rig.Report.Add(table)
		return nil
	}
}

// enter starts and tunes a contender. How far the publisher runs ahead belongs to the load, so Weft's is tuned too.
// The control takes the settings of first, or it would be no copy.
func enter(ctx context.Context, m *contest.Match, c rig.Entry[contender], first messageload.Target) (*contest.Player, messageload.Target, error) {
	clients, target, meter, err := start(ctx, m, c)
	if err != nil {
		return nil, target, err
	}
	size := first.Size
	target.Subscribers, target.Size = first.Subscribers, size
	p := &contest.Player{Name: c.Name, Label: c.Label, Meter: meter, Work: func(length time.Duration) (rig.Sample, int64, error) {
		answer, err := clients.Ask(ctx, messageload.Order{Target: target, Length: length})
		rate := float64(answer.Delivered) / answer.Elapsed.Seconds()
		return rig.Sample{contest.KeyScore: rate, keyMiB: rate * float64(size) / (1 << 20), keyLost: float64(answer.Lost)}, answer.Delivered, err
	}}
	type settings = messageload.Target
	most := min(32<<10, 8<<20/size)
	knobs := []contest.Knob[settings]{contest.Vary(func(t *settings) *int { return &t.Ahead }, most/16, most/4, most)}
	if c.Value.Broker != nil {
		target.BufferBytes = callsuite.DefaultBuffer
		knobs = append(knobs,
			contest.Vary(func(t *settings) *int { return &t.BufferBytes }, callsuite.DefaultBuffer, 256<<10),
			contest.Vary(func(t *settings) *messageload.Receiver { return &t.Receiver }, messageload.NATSCallback, messageload.NATSChannel))
	}
	if c.Name == rig.Control {
		target.Ahead, target.BufferBytes, target.Receiver, knobs = first.Ahead, first.BufferBytes, first.Receiver, nil
	}
	err = contest.Tune(m, p, &target, knobs, func() string {
		text := fmt.Sprintf("a publisher at most %s messages ahead", report.Number(target.Ahead).Format(0))
		if c.Value.Broker != nil {
			text += fmt.Sprintf(", %s, a write buffer of %s and %s", servers.PeerGC(), report.Size(int64(target.BufferBytes)), target.Receiver)
		}
		return text
	})
	return p, target, err
}
