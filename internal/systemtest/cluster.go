package systemtest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

// Cluster is several "weft central" that have joined. Members is in the order of their joining.
type Cluster struct {
	Members []*System

	tb      testing.TB
	options Options
}

// UpCluster starts members with the same options, which need a Database, and waits until all vote.
func UpCluster(tb testing.TB, members int, options Options) *Cluster {
	tb.Helper()
	c := &Cluster{tb: tb, options: options}
	c.Members = []*System{Up(tb, c.at(FreeAddress(tb), FreeAddress(tb)))}
	for range members - 1 {
		c.Add()
	}
	return c
}

// Joining returns the options of a new member that joins through another.
func (c *Cluster) Joining(through *System) Options {
	options := c.at(FreeAddress(c.tb), FreeAddress(c.tb))
	options.Flags, options.Token = append(slices.Clone(options.Flags), "--join", through.Central), through.Token("admin")
	return options
}

// Add starts one more member, which joins through the latest that runs.
func (c *Cluster) Add() *System {
	c.tb.Helper()
	running := c.running()
	added := Up(c.tb, c.Joining(running[len(running)-1]))
	c.Members = append(c.Members, added)
	return added
}

func (c *Cluster) running() []*System {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *System) bool { return m.Exited() })
}

// Again returns the options that start a member anew, on its state and its ports.
func (c *Cluster) Again(m *System) Options {
	_, admin, _ := strings.Cut(m.AdminURL, "://")
	options := c.at(m.Central, admin)
	options.Home = m.Home
	return options
}

func (c *Cluster) at(address, admin string) Options {
	options := c.options
	before, after, _ := strings.Cut(options.Config, "[central]\n")
	if !strings.Contains(after, "election_timeout") {
		after = "election_timeout = \"1s\"\n" + after // or else a busy machine holds many elections of its own
	}
	options.Config = fmt.Sprintf("%s\n[central]\naddress = %q\nadmin_address = %q\n%s", before, address, admin, after)
	return options
}

// Restart starts a member that has exited, and puts it in its place among Members.
func (c *Cluster) Restart(m *System) *System {
	c.tb.Helper()
	again := Up(c.tb, c.Again(m))
	c.Members[slices.Index(c.Members, m)] = again
	return again
}

// Addresses returns those of all members, with commas.
func (c *Cluster) Addresses() string {
	var addresses []string
	for _, m := range c.Members {
		addresses = append(addresses, m.Central)
	}
	return strings.Join(addresses, ",")
}

// Await waits until "weft cluster" meets a condition. It asks the members that run in turn, except some.
func (c *Cluster) Await(what string, condition func([]server.ClusterMember) bool, except ...*System) (rows []server.ClusterMember) {
	c.tb.Helper()
	testenv.Eventually(c.tb, what, func() bool {
		for _, m := range slices.DeleteFunc(c.running(), func(m *System) bool { return slices.Contains(except, m) }) {
			if listing, err := m.Command("cluster", "--json").Output(); err == nil {
				rows = nil
				return json.Unmarshal(listing, &rows) == nil && condition(rows)
			}
		}
		return false
	})
	return rows
}

// Leader waits for a leader other than some members, which are not asked.
func (c *Cluster) Leader(except ...*System) (leader *System) {
	c.tb.Helper()
	c.Await("a leader", func(rows []server.ClusterMember) bool {
		return slices.ContainsFunc(c.running(), func(m *System) bool {
			leader = m
			return !slices.Contains(except, m) && slices.ContainsFunc(rows, func(row server.ClusterMember) bool { return row.Leader && row.Address == m.Central })
		})
	}, except...)
	return leader
}
