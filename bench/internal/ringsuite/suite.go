// Package ringsuite compares the FCA's rings with a Unix socket, between two processes.
package ringsuite

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/stats"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/shm"
)

const (
	maxSize            = 1 << 20
	defaultRounds      = 11
	defaultRoundLength = 20 * time.Millisecond
)

// Suite returns the suite.
func Suite() rig.Suite {
	var sizes []int
	return rig.Suite{
		Name:    "ring",
		Summary: "Compare the shared-memory rings with a Unix socket",
		Flags: func(flags *pflag.FlagSet) {
			flags.IntSliceVar(&sizes, "sizes", []int{64, 512, 4 << 10, 32 << 10, 256 << 10, maxSize}, "`list` of message sizes in bytes")
		},
		Run: func(ctx context.Context, r *rig.Rig) error {
			if slices.ContainsFunc(sizes, func(size int) bool { return size < 1 || size > maxSize }) {
				return fmt.Errorf("--sizes must be from 1 to %d", maxSize)
			}
			for _, placement := range r.Placements {
				m := match{rig: r, placement: placement, rounds: cmp.Or(r.Rounds, defaultRounds), roundLength: cmp.Or(r.RoundLength, defaultRoundLength)}
				if err := m.play(ctx, sizes); err != nil {
					return fmt.Errorf("ring-%s: %w", placement.Name, err)
				}
			}
			return nil
		},
		Helpers: []*cobra.Command{
			endCommand(senderCommand, shm.ICMSide, (*end).send),
			endCommand(receiverCommand, shm.WorkerSide, (*end).receive),
		},
	}
}

// match is a sender and a receiver that are joined by both transports.
type match struct {
	rig         *rig.Rig
	placement   rig.Placement
	rounds      int
	roundLength time.Duration

	ends     []*rig.Agent[order, answer] // the sender first
	group    rig.Group
	perf     *rig.Perf
	messages int64 // that perf watched
}

func (m *match) play(ctx context.Context, sizes []int) error {
	defer func() {
		m.perf.Stop()
		for _, end := range m.ends {
			end.Stop()
		}
	}()
	if err := m.start(); err != nil {
		return err
	}
	for _, stream := range []bool{false, true} {
		t := m.newTable(stream)
		for _, size := range sizes {
			row, err := m.compare(ctx, order{Stream: stream, Size: size})
			if err != nil {
				return err
			}
			t.Rows = append(t.Rows, row)
		}
		if stream {
			t.Notes = append(t.Notes, m.perf.Notes("both ends of both transports", m.messages, "messages")...)
		}
		m.rig.Report.Add(t)
	}
	return nil
}

func (m *match) start() error {
	if err := m.placement.Load.PinSelf(); err != nil {
		return err
	}
	links, err := shm.CreateLink(protocol.HTTPRingSize, 1)
	if err != nil {
		return err
	}
	sockets, err := socketPair()
	if err != nil {
		return err
	}
	name := "ring-" + m.placement.Name
	for side, command := range []string{shm.ICMSide: senderCommand, shm.WorkerSide: receiverCommand} {
		cmd := exec.Command(m.rig.Self, append([]string{command}, m.rig.Profile(name, command)...)...)
		for _, fd := range []int{links[side].Memory, int(links[side].Own), int(links[side].Peer), sockets[side]} {
			file := os.NewFile(uintptr(fd), command)
			defer file.Close()
			cmd.ExtraFiles = append(cmd.ExtraFiles, file)
		}
		end, err := rig.StartAgent[order, answer](m.rig, []rig.CPUs{m.placement.Load, m.placement.Server}[side], cmd)
		if err != nil {
			return err
		}
		m.ends, m.group = append(m.ends, end), append(m.group, end.PID())
	}
	m.perf, err = m.rig.AttachPerf(name, m.group, m.placement.Load)
	return err
}

// exchange returns the sender's time and the allocations of both ends.
func (m *match) exchange(ctx context.Context, o order) (answer, error) {
	// An end that fails would leave the other waiting.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ask := func(end *rig.Agent[order, answer]) answer {
		a, err := end.Ask(ctx, o)
		if err != nil {
			fail(err)
		}
		return a
	}
	received := make(chan answer)
	go func() { received <- ask(m.ends[1]) }()
	sent := ask(m.ends[0])
	sent.Allocations += (<-received).Allocations
	return sent, context.Cause(ctx)
}

// calibrate warms a transport up, and sets the count that fills a round.
func (m *match) calibrate(ctx context.Context, o order) (order, error) {
	for o.Count = 4; ; o.Count *= 4 {
		a, err := m.exchange(ctx, o)
		if err != nil {
			return o, err
		}
		if o.Count > 4 && a.Elapsed >= m.roundLength/2 { // the first may have waited for a process to start
			o.Count = max(int(float64(o.Count)*float64(m.roundLength)/float64(a.Elapsed)), 16)
			return o, nil
		}
	}
}

// compare returns the row of one size.
func (m *match) compare(ctx context.Context, o order) (row report.Row, err error) {
	transports := []rig.Entry[order]{{Label: "ring"}, {Label: "socket"}}
	for i := range transports {
		o.Socket = i == 1
		if transports[i].Value, err = m.calibrate(ctx, o); err != nil {
			return row, err
		}
	}
	series, err := rig.Alternate(ctx, m.rounds, transports, func(t rig.Entry[order]) (rig.Sample, error) {
		var a answer
		cpu, err := m.perf.Watch(m.group, func() (err error) {
			a, err = m.exchange(ctx, t.Value)
			return err
		})
		m.messages += int64(t.Value.Count)
		count := float64(t.Value.Count)
		return rig.Sample{
			t.Label + keyTime:        rig.Micros(a.Elapsed) / count,
			t.Label + keyRate:        count * float64(o.Size) / rig.MiB / a.Elapsed.Seconds(),
			t.Label + keyCPU:         rig.Micros(cpu) / count,
			t.Label + keyAllocations: float64(a.Allocations) / count,
		}, err
	})
	if err != nil {
		return row, err
	}
	both := series[0]
	maps.Copy(both, series[1])
	both[keyRatio] = stats.Ratios(both["socket"+keyTime], both["ring"+keyTime])
	return both.Row(report.Size(int64(o.Size))), nil
}

// All keys but the ratio follow the name of a transport.
const (
	keyRatio       = "ring_speed_over_socket"
	keyTime        = "_us_per_message"
	keyRate        = "_mib_per_s"
	keyCPU         = "_cpu_us_per_message"
	keyAllocations = "_allocations_per_message"
)

func (m *match) newTable(stream bool) report.Table {
	pair := func(key, unit string, decimals int) []report.Column {
		return []report.Column{{Key: "ring" + key, Title: "Ring " + unit, Decimals: decimals}, {Key: "socket" + key, Title: "Socket " + unit, Decimals: decimals}}
	}
	id, title, speed := "round-trip", "Round trips", pair(keyTime, "µs", 1)
	if stream {
		id, title, speed = "stream", "A stream of messages", pair(keyRate, "MiB/s", 0)
	}
	where := m.placement.Name
	if !slices.Equal(m.placement.Load, m.placement.Server) {
		where = fmt.Sprintf("sender on CPU %v, receiver on CPU %v", m.placement.Load, m.placement.Server)
	}
	return report.Table{
		ID: "ring-" + id + "-" + m.placement.Name, Title: title + ", ring against Unix socket; " + where, Subject: "Message",
		Columns: slices.Concat(speed, []report.Column{{Key: keyRatio, Title: "Ring's speed ÷ socket's", Decimals: 2, Spread: true, Lead: "The ring"}},
			pair(keyCPU, "CPU µs", 2), pair(keyAllocations, "allocations", 2)),
		Notes: []string{fmt.Sprintf("Medians of %d rounds of about %v. CPU and allocations are per message, of both processes.", m.rounds, m.roundLength)},
	}
}
