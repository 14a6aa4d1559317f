// Package callsuite compares function calls through the ICM with unary gRPC,
// and with the other ways to reach a function.
package callsuite

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/weft/weft/bench/internal/callload"
	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/bench/internal/site"
)

type suite struct {
	contest.Choice[Contender]
}

func (s *suite) scenarios() []contest.Scenario {
	echo := func(callers, size int) func(context.Context, *contest.Match) error {
		return func(ctx context.Context, m *contest.Match) error { return Compare(ctx, m, s.Contenders, callers, size) }
	}
	return []contest.Scenario{
		{Name: "small", Title: "Echo of 64 B, 64 callers", Rounds: 30, RoundLength: 25 * time.Millisecond, Play: echo(64, 64)},
		{Name: "medium", Title: "Echo of 4 KiB, 64 callers", Rounds: 30, RoundLength: 25 * time.Millisecond, Play: echo(64, 4<<10)},
		{Name: "single", Title: "Echo of 64 B, 1 caller", Rounds: 20, RoundLength: 15 * time.Millisecond, Play: echo(1, 64)},
		{Name: "single-medium", Title: "Echo of 4 KiB, 1 caller", Rounds: 20, RoundLength: 15 * time.Millisecond, Play: echo(1, 4<<10), Once: true},
		{Name: "large", Title: "Echo of 1 MiB, 4 callers", Rounds: 10, RoundLength: 50 * time.Millisecond, Play: echo(4, 1<<20)},
		{Name: "command", Title: "A call from the shell", Rounds: 50, Play: s.command, Once: true},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	s := new(suite)
	return rig.Suite{
		Name:    "calls",
		Summary: "Compare function calls with unary gRPC, and the ways to reach a function",
		Flags: func(flags *pflag.FlagSet) {
			s.AddFlags(flags, s.scenarios(), rig.ContendersHelp,
				"weft", "grpc", "weft-fresh", "weft-deadline", "grpc-deadline", "weft-rest", "weft-gateway", rig.Control)
		},
		Run:     s.run,
		Helpers: []*cobra.Command{callload.Command()},
	}
}

func (s *suite) run(ctx context.Context, r *rig.Rig) error {
	r.Report.Versions["gRPC-Go"] = grpc.Version
	return s.Play(ctx, r, "calls", s.scenarios(), find)
}

func find(r *rig.Rig, name string) (label string, c Contender, err error) {
	if build, label, ok := servers.FindBuild(r, name); ok {
		return label, Contender{Library: callload.WeftPool, Build: build}, nil
	}
	c.Build = servers.OwnBuild(r)
	switch name {
	case "weft-deadline":
		label, c.Library, c.Deadline = "Weft, with deadlines", callload.WeftPool, true
	case "weft-fresh":
		label, c.Library, c.FreshOutput = "Weft, new memory for each output", callload.WeftPool, true
	case "weft-rest":
		label, c.Library = "Weft, REST", callload.WeftREST
	case "weft-gateway":
		label, c.Library = "Weft, gateway", callload.WeftGateway
	case "grpc":
		label, c.Library = "gRPC-Go", callload.GRPC
	case "grpc-deadline":
		label, c.Library, c.Deadline = "gRPC-Go, with deadlines", callload.GRPC, true
	default:
		err = fmt.Errorf("--contenders has no %q; choose from weft,weft-fresh,weft-deadline,weft-rest,weft-gateway,grpc,grpc-deadline,control,weft@DIR", name)
	}
	return label, c, err
}

// command times "weft call" from start to exit, in the first contender's build.
func (s *suite) command(ctx context.Context, m *contest.Match) error {
	weft, err := s.Contenders[0].Value.Build.Start(ctx, m.Rig, m.Setup("weft"))
	if err != nil {
		return err
	}
	defer weft.Stop()
	return m.TimeCommands(ctx, contest.Command{Label: "weft call " + site.EchoFunction, Output: site.Greeting, New: func() *exec.Cmd {
		cmd := weft.Command("call", site.EchoFunction)
		cmd.Stdin = strings.NewReader(site.Greeting)
		return cmd
	}})
}
