package servers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/internal/pgserver"
)

const clusterSize = 3

// Cluster is three members that sync their logs below the rig's directory.
type Cluster struct {
	Members []*Server
	// Token is for clients, if they need one.
	Token string

	start func(ctx context.Context, member int) error
	// leader fails unless all members are up to date.
	leader func(context.Context) (int, error)
	stop   func()
}

// ClusterStarter starts a cluster. The caller stops it, even if there is an error.
type ClusterStarter func(context.Context, *rig.Rig, Setup) (*Cluster, error)

func (c *Cluster) startAll(ctx context.Context) error {
	for member := range c.Members {
		if err := c.start(ctx, member); err != nil {
			return err
		}
	}
	return nil
}

// Leader waits until the cluster is whole, and returns the leader's place in Members.
func (c *Cluster) Leader(ctx context.Context) (leader int, err error) {
	err = c.Members[0].Until(ctx, func() (err error) {
		leader, err = c.leader(ctx)
		return err
	})
	return leader, err
}

// Group returns the processes of all members.
func (c *Cluster) Group() (all rig.Group) {
	for _, member := range c.Members {
		all = append(all, member.Group...)
	}
	return all
}

// Kill is kill -9 of all of a member's processes.
func (c *Cluster) Kill(member int) error {
	for i, pid := range c.Members[member].Group {
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil && i == 0 { // the others end with the first
			return os.NewSyscallError("kill", err)
		}
	}
	return nil
}

// Restart starts a member that was killed.
func (c *Cluster) Restart(ctx context.Context, member int) error {
	c.Members[member].Stop()
	c.Members[member].processes = nil
	return c.start(ctx, member)
}

// Stop kills the members, since a leader that stops alone may wait long for the others.
func (c *Cluster) Stop() {
	for i, member := range c.Members {
		if len(member.processes) > 0 {
			_ = c.Kill(i) // it may have ended
			member.Stop()
		}
	}
	if c.stop != nil {
		c.stop()
	}
}

// FindCluster returns a starter of "weft central" with default settings, or the reason why it cannot run here.
func (b Build) FindCluster() (ClusterStarter, error) {
	if _, err := pgserver.Programs(); err != nil {
		return nil, fmt.Errorf("its database is %w: %w", rig.ErrMissing, err)
	}
	return b.startCluster, nil
}

func (b Build) startCluster(ctx context.Context, r *rig.Rig, setup Setup) (*Cluster, error) {
	c := new(Cluster)
	database, err := c.startDatabase(ctx, r, setup)
	if err != nil {
		return c, err
	}
	var members []*Weft
	c.leader = func(context.Context) (int, error) { return weftLeader(members) }
	c.start = func(ctx context.Context, i int) error {
		w := members[i]
		cmd := w.serverCommand("central")
		if cmd.Env = append(cmd.Env, "WEFT_DATABASE="+database); i > 0 {
			token, err := members[0].AdminToken()
			if err != nil {
				return err
			}
			cmd.Args, cmd.Env = append(cmd.Args, "--join", members[0].Address.String()), append(cmd.Env, "WEFT_TOKEN="+token)
		}
		return w.startFront(ctx, r, setup.CPUs, cmd, func() error {
			_, err := w.running(RoleCentral)
			return err
		})
	}
	for i := range clusterSize { // one by one, so that each finds the ports of the others taken
		own := setup
		own.Name += fmt.Sprint("-", i+1)
		w, err := b.prepare(r, own)
		if err != nil {
			return c, err
		}
		w.Address = w.CentralAddress()
		members, c.Members = append(members, w), append(c.Members, &w.Server)
		if err := c.start(ctx, i); err != nil {
			return c, err
		}
	}
	c.Token, err = members[0].Token()
	return c, err
}

// startDatabase uses a directory outside the rig's, which PostgreSQL's user could not enter.
func (c *Cluster) startDatabase(ctx context.Context, r *rig.Rig, setup Setup) (url string, err error) {
	var server Server
	if server.Address, err = rig.FreeAddress(); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "weft-bench-database-")
	if err != nil {
		return "", err
	}
	c.stop = func() {
		server.Stop()
		os.RemoveAll(dir)
	}
	data, err := pgserver.Create(dir, server.Address)
	if err != nil {
		return "", err
	}
	p, err := r.Start(setup.CPUs, data.Server())
	if err != nil {
		return "", err
	}
	server.processes = []*rig.Process{p}
	return data.URL(), p.Await(ctx, func() error { return data.Ready().Run() })
}

func weftLeader(members []*Weft) (int, error) {
	type row struct {
		Address       string
		Leader, Voter bool
		Lag           uint64
	}
	var rows []row
	output, err := members[0].Command("cluster", "--json").Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return 0, fmt.Errorf("weft cluster: %s", exit.Stderr)
	} else if err == nil {
		err = json.Unmarshal(output, &rows)
	}
	leader := slices.IndexFunc(members, func(w *Weft) bool { return slices.Contains(rows, row{w.Address.String(), true, true, 0}) })
	if err == nil && (leader < 0 || len(rows) != len(members) || slices.ContainsFunc(rows, func(r row) bool { return !r.Voter || r.Lag > 0 })) {
		err = fmt.Errorf("the members are %+v", rows)
	}
	return leader, err
}
