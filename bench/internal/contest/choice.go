package contest

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/rig"
)

// Choice is the scenarios and contenders of a suite that its flags have chosen.
type Choice[Contender any] struct {
	// Contenders are there once a scenario plays.
	Contenders []rig.Entry[Contender]

	scenarioNames, contenderNames []string
}

// AddFlags adds --scenarios and --contenders.
func (c *Choice[Contender]) AddFlags(flags *pflag.FlagSet, scenarios []Scenario, contendersHelp string, contenders ...string) {
	flags.StringSliceVar(&c.scenarioNames, "scenarios", nil, "`list` of scenarios (default "+rig.Names(scenarios)+")")
	flags.StringSliceVar(&c.contenderNames, "contenders", contenders, contendersHelp)
}

// Play finds the chosen contenders, and runs the chosen scenarios.
func (c *Choice[Contender]) Play(ctx context.Context, r *rig.Rig, suite string, scenarios []Scenario,
	find func(r *rig.Rig, name string) (label string, _ Contender, _ error),
) error {
	chosen, err := rig.Choose("scenarios", c.scenarioNames, scenarios)
	if err != nil {
		return err
	}
	if c.Contenders, err = rig.Lineup(r, c.contenderNames, func(name string) (string, Contender, error) { return find(r, name) }); err != nil {
		return err
	}
	return Run(ctx, r, suite, chosen)
}
