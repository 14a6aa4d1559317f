// Package telemetrysuite measures what timing each request costs, with and without eBPF.
package telemetrysuite

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/overhead"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/bench/internal/site"
)

// Suite returns the suite.
func Suite() rig.Suite {
	return rig.Suite{
		Name:    "telemetry",
		Summary: "Measure what latency by stage and eBPF add to Weft's CPU time",
		Flags:   func(*pflag.FlagSet) {},
		Run: func(ctx context.Context, r *rig.Rig) error {
			return contest.Run(ctx, r, "telemetry", []contest.Scenario{
				{Name: "cost", Title: "What telemetry costs a small reply, 64 connections", Rounds: 240, RoundLength: 40 * time.Millisecond, Play: cost, Once: true},
			})
		},
	}
}

func cost(ctx context.Context, m *contest.Match) error {
	variants := []overhead.Variant{variant("off", "Off", false, false), variant("stages", "Stages", true, false)}
	if os.Geteuid() == 0 {
		variants = append(variants, variant("ebpf", "Stages and eBPF", true, true))
	} else {
		m.Rig.Report.Skip("telemetry with eBPF", errors.New("it needs root"))
	}
	return overhead.Compare(ctx, m, "Telemetry", append(variants, variant(rig.Control, "Off (control)", false, false)))
}

func variant(name, label string, stages, ebpf bool) overhead.Variant {
	return overhead.Variant{
		Name: name, Label: label, Path: site.SmallPath, Config: fmt.Sprintf("[telemetry]\nstages = %t\nebpf = %t\n", stages, ebpf),
		Check: func(w *servers.Weft) error {
			measured, err := measuredStages(w)
			if err == nil && (slices.Contains(measured, "ring") != stages || slices.Contains(measured, "kernel_wait") != ebpf) {
				err = fmt.Errorf("it measures the stages %v; weft conns says what is missing", measured)
			}
			return err
		},
	}
}

func measuredStages(w *servers.Weft) (names []string, _ error) {
	var report struct {
		Traffic struct {
			Stages map[string]json.RawMessage `json:"stages_since_start"`
		} `json:"traffic"`
	}
	output, err := w.Command("top", "--json", "--interval", "10ms").Output()
	if err == nil {
		err = json.Unmarshal(output, &report)
	}
	if err != nil {
		return nil, fmt.Errorf("weft top: %w", err)
	}
	for name := range report.Traffic.Stages {
		names = append(names, name)
	}
	return names, nil
}
