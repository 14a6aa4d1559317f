// Package messagesuite compares Weft's message server with NATS, and times how
// soon members learn of a death.
package messagesuite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/callload"
	"github.com/weft/weft/bench/internal/callsuite"
	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/messageload"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

// contender is a server, with the libraries for requests and for fan-out.
type contender struct {
	callsuite.Contender
	receiver messageload.Receiver
}

type suite struct {
	contest.Choice[contender]
	members int
}

func (s *suite) scenarios() []contest.Scenario {
	const turn = 40 * time.Millisecond
	return []contest.Scenario{
		{Name: "one", Title: "Messages of 64 B to 1 subscriber", Rounds: 12, RoundLength: turn, Play: s.fanOut(1, 64)},
		{Name: "one-medium", Title: "Messages of 4 KiB to 1 subscriber", Rounds: 12, RoundLength: turn, Play: s.fanOut(1, 4<<10)},
		{Name: "sixteen", Title: "Messages of 64 B to 16 subscribers", Rounds: 12, RoundLength: turn, Play: s.fanOut(16, 64)},
		{Name: "sixteen-medium", Title: "Messages of 4 KiB to 16 subscribers", Rounds: 12, RoundLength: turn, Play: s.fanOut(16, 4<<10)},
		{Name: "request", Title: "Request and reply of 64 B, 64 callers", Rounds: 20, RoundLength: 25 * time.Millisecond, Play: s.requests(64)},
		{Name: "request-single", Title: "Request and reply of 64 B, 1 caller", Rounds: 20, RoundLength: 15 * time.Millisecond, Play: s.requests(1)},
		{Name: "death", Title: "From the end of a member's lease until the others know", Rounds: 10, Play: s.death, Once: true},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	s := new(suite)
	return rig.Suite{
		Name:    "messages",
		Summary: "Compare the message server with NATS; time how soon members learn of a death",
		Flags: func(flags *pflag.FlagSet) {
			s.AddFlags(flags, s.scenarios(), rig.ContendersHelp,
				"weft", "nats", "weft-next", rig.Control)
			flags.IntVar(&s.members, "members", 500, "members that watch in the death scenario")
		},
		Run:     s.run,
		Helpers: []*cobra.Command{messageload.Command()},
	}
}

func (s *suite) run(ctx context.Context, r *rig.Rig) error {
	if s.members < 1 {
		return errors.New("--members must be positive")
	}
	return s.Play(ctx, r, "messages", s.scenarios(), find)
}

func find(r *rig.Rig, name string) (label string, c contender, err error) {
	build, label, isBuild := servers.FindBuild(r, name)
	c.Build, c.Library, c.receiver = build, callload.WeftRequest, messageload.WeftEach
	switch {
	case isBuild:
	case name == "weft-next":
		label, c.receiver = "Weft, copying with Next", messageload.WeftNext
	case name == "nats":
		label, c.Library, c.receiver = "NATS, nats.go", callload.NATS, messageload.NATSCallback
		if c.Broker, err = servers.FindNATS(r); err == nil {
			r.Report.Versions["nats.go"] = nats.Version
		}
	default:
		err = fmt.Errorf("--contenders has no %q; choose from weft,weft-next,nats,control,weft@DIR", name)
	}
	return label, c, err
}

func (s *suite) requests(callers int) func(context.Context, *contest.Match) error {
	return func(ctx context.Context, m *contest.Match) error {
		var contenders []rig.Entry[callsuite.Contender]
		for i, c := range s.Contenders {
			// Next makes no difference to a request, so it is left out unless it comes first.
			if c.Value.receiver != messageload.WeftNext || i == 0 {
				contenders = append(contenders, rig.Entry[callsuite.Contender]{Name: c.Name, Label: c.Label, Value: c.Value.Contender})
			}
		}
		return callsuite.Compare(ctx, m, contenders, callers, 64)
	}
}

type agent = rig.Agent[messageload.Order, messageload.Answer]

// start starts a contender's server and the process with its clients.
func start(ctx context.Context, m *contest.Match, c rig.Entry[contender]) (*agent, messageload.Target, *contest.Meter, error) {
	setup := m.Setup(c.FileName())
	server, target, err := c.Value.Start(ctx, m, setup)
	if err != nil {
		return nil, messageload.Target{}, nil, err
	}
	clients, err := contest.StartAgent[messageload.Order, messageload.Answer](m, m.Placement.Load, c.Value.Build, messageload.CommandName,
		m.Rig.Profile(setup.Name, "client"), c.Value.Env()...)
	if err != nil {
		return nil, messageload.Target{}, nil, err
	}
	meter, err := m.NewMeter(setup, server, clients.PID())
	return clients, messageload.Target{Address: target.Address, Token: target.Token, Receiver: c.Value.receiver}, meter, err
}

// victimLease is short only to save time: what follows the end of a lease does not depend on its length.
const victimLease = 500 * time.Millisecond

// death runs on the first contender that is Weft.
func (s *suite) death(ctx context.Context, m *contest.Match) error {
	i := slices.IndexFunc(s.Contenders, func(c rig.Entry[contender]) bool { return c.Value.Broker == nil })
	if i < 0 {
		m.Rig.Report.Skip(m.ID, errors.New("no contender is Weft"))
		return nil
	}
	if err := m.Rig.CheckConnections(2 * s.members); err != nil {
		m.Rig.Report.Skip(m.ID, err)
		return nil
	}
	members, target, _, err := start(ctx, m, s.Contenders[i])
	if err != nil {
		return err
	}
	var first, last []float64
	for range m.Rounds {
		answer, err := members.Ask(ctx, messageload.Order{Target: target, Members: s.members, Length: victimLease})
		if err != nil {
			return err
		}
		first, last = append(first, contest.Millis(answer.First)), append(last, contest.Millis(answer.Last))
	}
	if early := slices.Min(first); early < 0 {
		m.Rig.Fail(fmt.Errorf("%s: a member was declared dead %.1f ms before its lease ended", m.ID, -early))
	}
	m.Rig.Report.Add(m.Timings("Known to", []string{"The first member", fmt.Sprintf("All %d members", s.members)},
		[]rig.Series{{contest.KeyMillis: first}, {contest.KeyMillis: last}}))
	return nil
}
