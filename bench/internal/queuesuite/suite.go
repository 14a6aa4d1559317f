// Package queuesuite compares Weft's queues with a semaphore in net/http and with
// HAProxy's queue under overload, and measures what declared queues cost.
package queuesuite

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/bench/internal/site"
)

type suite struct {
	contest.Choice[contender]
}

type contender struct {
	// build is Weft's, and peer anybody else's.
	build   servers.Build
	peer    servers.Starter
	command string
}

func (s *suite) scenarios() []contest.Scenario {
	const length = 10 * time.Second
	return []contest.Scenario{
		{Name: "double", Title: "Arrivals at 2 times capacity", Rounds: 1, RoundLength: length, Play: s.overload(2), Once: true},
		{Name: "tenfold", Title: "Arrivals at 10 times capacity", Rounds: 1, RoundLength: length, Play: s.overload(10), Once: true},
		{Name: "cost", Title: "What queues and routes cost a small reply, 64 connections", Rounds: 180, RoundLength: 40 * time.Millisecond, Play: cost, Once: true},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	s := new(suite)
	return rig.Suite{
		Name:    "queues",
		Summary: "Compare Weft with net/http and HAProxy under overload, and measure what queues cost",
		Flags: func(flags *pflag.FlagSet) {
			s.AddFlags(flags, s.scenarios(), "`list` of contenders under overload; weft@DIR is another build",
				"weft", "net/http", "net/http-shedding", "haproxy")
		},
		Run:     s.run,
		Helpers: site.QueueCommands(),
	}
}

func (s *suite) run(ctx context.Context, r *rig.Rig) error {
	return s.Play(ctx, r, "queues", s.scenarios(), find)
}

func find(r *rig.Rig, name string) (label string, c contender, err error) {
	if build, label, ok := servers.FindBuild(r, name); ok {
		return label, contender{build: build, command: site.QueuesCommand}, nil
	}
	switch name {
	case "net/http":
		return name, contender{peer: servers.NetHTTP, command: site.SlotsCommand}, nil
	case "net/http-shedding":
		return fmt.Sprintf("net/http, 503 after %v", site.ShortWait), contender{peer: servers.NetHTTP, command: site.SheddingCommand}, nil
	case "haproxy":
		c.peer, err = servers.HAProxy.Find(r)
		return "HAProxy > net/http", c, err
	}
	return "", c, fmt.Errorf("--contenders has no %q; choose from weft,net/http,net/http-shedding,haproxy,weft@DIR", name)
}

// start returns the server, and the ID of its process that holds the waiting requests.
func (c contender) start(ctx context.Context, r *rig.Rig, setup servers.Setup) (*servers.Server, int, error) {
	setup.Command, setup.Workers, setup.Overload = c.command, 1, true
	if c.peer != nil {
		server, err := c.peer(ctx, r, setup)
		if err != nil {
			return nil, 0, err
		}
		return server, server.Front(), nil
	}
	weft, err := c.build.Start(ctx, r, setup)
	if err != nil {
		return nil, 0, err
	}
	icm, err := weft.Await(ctx, servers.RoleICM)
	return &weft.Server, icm, err
}
