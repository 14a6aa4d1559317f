package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/tools/faults/internal/lab"
)

// kind is a sort of fault.
type kind struct {
	name   string
	weight int
	// victims are those that it may hit, or nil if it hits none in particular.
	victims func(*system) []*node
	inject  func(*outage, context.Context, *node, int) error

	clustered bool // it needs several members
	first     bool // it begins an episode
	alone     bool // it is a whole episode
	// silences says that the victim, or without one the whole cluster, can take no part in a commit.
	silences bool
}

func members(s *system) []*node   { return s.members }
func database(s *system) []*node  { return []*node{s.database} }
func instances(s *system) []*node { return s.instances }

var clientCut = &kind{name: "clients: cut off from members", weight: 6, inject: (*outage).cutClient}

// The faults that cost the default lease, a killed instance and a kill of everything, are rare to keep a run short.
var kinds = []*kind{
	{name: "member: process killed", weight: 14, victims: members, inject: (*outage).killChild},
	{name: "member: host killed", weight: 24, victims: members, inject: (*outage).kill, silences: true},
	{name: "member: stopped", weight: 8, victims: members, inject: (*outage).stop, silences: true},
	{name: "member: paused", weight: 22, victims: members, inject: (*outage).pause, silences: true},
	{name: "member: disk full", weight: 10, victims: members, inject: (*outage).fillDisk},
	{name: "member: cut off from all", weight: 14, victims: members, inject: cut(everyone, both), clustered: true, silences: true},
	{name: "member: cut off from members", weight: 16, victims: members, inject: cut(allMembers, both), clustered: true, silences: true},
	{name: "member: cut off from one member", weight: 6, victims: members, inject: cut(oneMember, both), clustered: true},
	{name: "member: cannot send to members", weight: 10, victims: members, inject: cut(allMembers, outward), clustered: true, silences: true},
	{name: "member: cannot hear members", weight: 10, victims: members, inject: cut(allMembers, inward), clustered: true, silences: true},
	{name: "cluster: leadership transferred", weight: 10, inject: (*outage).transfer, clustered: true, first: true},
	{name: "cluster: all members cut apart", weight: 5, inject: (*outage).cutApart, clustered: true, silences: true},
	{name: "database: killed", weight: 6, victims: database, inject: (*outage).kill},
	{name: "database: paused", weight: 4, victims: database, inject: (*outage).pause},
	{name: "database: cut off", weight: 4, victims: database, inject: cut(allMembers, both)},
	{name: "instance: worker or ICM killed", weight: 6, victims: instances, inject: (*outage).killChild},
	{name: "instance: host killed", weight: 1, victims: instances, inject: (*outage).kill},
	{name: "instance: paused", weight: 4, victims: instances, inject: (*outage).pause},
	{name: "instance: cut off from members", weight: 4, victims: instances, inject: cut(allMembers, both)},
	clientCut,
	{name: "everything: members and database killed", weight: 6, inject: (*outage).killCentral, alone: true, silences: true},
	{name: "everything: killed", weight: 2, inject: (*outage).killAll, alone: true, silences: true},
}

// outage is the faults that are in force.
type outage struct {
	*run
	harmed, silenced []*node
	cuts             []lab.Link
	cures            []func() error
}

func (o *outage) cure(undo func() error) { o.cures = append(o.cures, undo) }

func (o *outage) heal() error {
	var errs []error
	for _, undo := range slices.Backward(o.cures) {
		errs = append(errs, undo())
	}
	if len(o.cuts) > 0 {
		errs = append(errs, o.network.Cut())
	}
	return errors.Join(errs...)
}

// excuse lets an instance fail its callers until the healing.
func (o *outage) excuse(n *node) {
	if n.instance != nil {
		end := n.instance.Harm()
		o.cure(func() error { end(); return nil })
	}
}

func (o *outage) kill(_ context.Context, n *node, _ int) error {
	o.excuse(n)
	n.Kill()
	o.cure(n.Start)
	return nil
}

func (o *outage) killChild(ctx context.Context, n *node, choice int) error {
	o.excuse(n)
	return await(ctx, "a process to kill on "+n.Name, func(context.Context) error {
		if !n.KillChild(choice) {
			return errors.New("its controller has no child")
		}
		return nil
	})
}

func (o *outage) stop(ctx context.Context, n *node, _ int) error {
	o.excuse(n)
	select {
	case <-n.Stop():
	case <-time.After(patience):
		return fmt.Errorf("%s has not exited %v after SIGTERM", n.Name, patience)
	case <-ctx.Done():
	}
	o.cure(n.Start)
	return nil
}

func (o *outage) pause(_ context.Context, n *node, _ int) error {
	o.excuse(n)
	resume := n.Pause()
	o.cure(func() error { resume(); return nil })
	return nil
}

// fillDisk gives the member a moment to run into the full disk, and counts whether it did.
func (o *outage) fillDisk(ctx context.Context, n *node, _ int) error {
	before, err := n.Log.Stat()
	if err != nil {
		return err
	}
	resume := n.Pause()
	err = n.disk.Fill()
	resume()
	o.cure(n.disk.Free)
	for deadline := time.Now().Add(time.Second); err == nil && time.Now().Before(deadline); waits.Sleep(ctx, 50*time.Millisecond) {
		var log []byte
		if log, err = os.ReadFile(n.Log.Name()); err == nil && bytes.Contains(log[before.Size():], []byte("no space left")) {
			o.effects["full disks that a member ran into"]++
			break
		}
	}
	return err
}

func (o *outage) transfer(ctx context.Context, _ *node, _ int) error {
	return await(ctx, "a transfer of leadership", func(ctx context.Context) error {
		_, err := o.admin(ctx, o.members, "cluster", "transfer")
		return err
	})
}

func (o *outage) killCentral(context.Context, *node, int) error {
	o.killTogether(append(database(o.system), o.members...))
	return nil
}

func (o *outage) killAll(context.Context, *node, int) error {
	o.killTogether(o.nodes())
	return nil
}

// killTogether pauses all first, so that none sees another die.
func (o *outage) killTogether(nodes []*node) {
	for _, n := range nodes {
		o.excuse(n)
		n.Host.Pause()
	}
	for _, n := range nodes {
		n.Kill()
		o.cure(n.Start)
	}
}

type direction int

const (
	outward direction = 1 << iota
	inward
	both = outward | inward
)

// peers picks the hosts from which a victim is cut.
type peers func(o *outage, victim *node, choice int) []*lab.Host

func hosts(nodes []*node) (list []*lab.Host) {
	for _, n := range nodes {
		list = append(list, n.Host)
	}
	return list
}

func everyone(o *outage, _ *node, _ int) []*lab.Host   { return append(hosts(o.nodes()), o.clients...) }
func allMembers(o *outage, _ *node, _ int) []*lab.Host { return hosts(o.members) }

func oneMember(o *outage, victim *node, choice int) []*lab.Host {
	others := without(o.members, victim)
	return []*lab.Host{others[choice%len(others)].Host}
}

func without(nodes []*node, excluded ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return slices.Contains(excluded, n) })
}

func cut(from peers, way direction) func(*outage, context.Context, *node, int) error {
	return func(o *outage, _ context.Context, victim *node, choice int) error {
		o.sever(victim.Host, from(o, victim, choice), way)
		return o.network.Cut(o.cuts...)
	}
}

func (o *outage) sever(victim *lab.Host, others []*lab.Host, way direction) {
	for _, other := range others {
		if way&outward != 0 {
			o.cuts = append(o.cuts, lab.Link{From: victim, To: other})
		}
		if way&inward != 0 {
			o.cuts = append(o.cuts, lab.Link{From: other, To: victim})
		}
	}
}

func (o *outage) cutApart(context.Context, *node, int) error {
	for _, member := range o.members {
		o.sever(member.Host, hosts(o.members), outward)
	}
	return o.network.Cut(o.cuts...)
}

func (o *outage) cutClient(_ context.Context, _ *node, choice int) error {
	o.sever(o.clients[choice%len(o.clients)], hosts(o.members), both)
	return o.network.Cut(o.cuts...)
}
