package replica

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/weft/weft/server/internal/memberlink"
)

const (
	// MaxMembers leaves five room for replacements.
	MaxMembers = 7
	// caughtUp is the lag at which a newcomer gets its vote.
	caughtUp = 64
)

// Status is a row of "weft cluster". Only the leader knows more than the first two fields.
type Status struct {
	memberlink.Member
	Voter     bool   `json:"voter"`
	Leader    bool   `json:"leader"`
	Reachable bool   `json:"reachable"`
	Lag       uint64 `json:"lag"` // entries behind the leader
	Version   string `json:"version"`
}

// Members lists the members, the oldest first. It does not wait.
func (n *Node) Members() (members []Status) {
	_, last := n.storage.log.Span()
	leader, _, _ := n.Leader()
	for _, server := range n.raft.GetConfiguration().Configuration().Servers {
		m := Status{Member: memberOf(server.Address), Voter: server.Suffrage == raft.Voter, Reachable: true}
		if m.Leader = m.ID == leader.ID; m.ID != n.options.Identity.Self.ID {
			heard := n.transport.contact(m.ID)
			m.Reachable, m.Lag, m.Version = time.Since(heard.at) < 2*n.options.ElectionTimeout, last-min(last, heard.index), heard.version
		}
		members = append(members, m)
	}
	return members
}

// Find returns the member with an ID.
func (n *Node) Find(id string) (_ Status, listed bool) {
	members := n.Members()
	if i := slices.IndexFunc(members, func(m Status) bool { return m.ID == id }); i >= 0 {
		return members[i], true
	}
	return Status{}, false
}

// await gives up when the node stops, after which Raft leaves some futures without an answer.
func (n *Node) await(future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-n.life.Done():
		return errStopped
	}
}

// CheckRoom returns why no new member may have an address.
func (n *Node) CheckRoom(address string) error {
	members := n.Members()
	switch i := slices.IndexFunc(members, func(m Status) bool { return m.Address == address }); {
	case i >= 0 && members[i].Voter:
		return fmt.Errorf("%s is the address of member %s, whose state this directory lacks; a wiped member cannot come back as itself, "+
			"so run weft cluster remove %s and join again", address, members[i].ID, members[i].ID)
	case i < 0 && len(members) >= MaxMembers:
		return fmt.Errorf("the cluster has %d members, which is the limit; run weft cluster remove first", MaxMembers)
	}
	return nil
}

// Add makes a newcomer a member, which gets its vote when it has caught up. It takes the place of one that never got that far.
func (n *Node) Add(newcomer memberlink.Member) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	if _, listed := n.Find(newcomer.ID); listed {
		return nil
	}
	if err := n.CheckRoom(newcomer.Address); err != nil {
		return err
	}
	for _, m := range n.Members() {
		if m.Address == newcomer.Address {
			if err := n.await(n.raft.RemoveServer(raft.ServerID(m.ID), 0, callTimeout)); err != nil {
				return err
			}
		}
	}
	server := serverOf(newcomer)
	return n.await(n.raft.AddNonvoter(server.ID, server.Address, 0, callTimeout))
}

func (n *Node) promoteNewcomers() {
	n.changing.Lock()
	defer n.changing.Unlock()
	for _, m := range n.Members() {
		if server := serverOf(m.Member); !m.Voter && m.Reachable && m.Lag <= caughtUp && n.transport.contact(m.ID).index > 1 {
			if n.await(n.raft.AddVoter(server.ID, server.Address, 0, callTimeout)) == nil {
				n.options.Logger.Info("a member has caught up and votes", "member", m.String())
			}
		}
	}
}

// Remove takes a member other than the leader out, unless the rest would have no majority.
func (n *Node) Remove(id string) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	var voters, present int
	for _, m := range n.Members() {
		switch {
		case m.ID == id && m.Leader:
			return errors.New("it is the leader; run weft cluster transfer first")
		case m.ID != id && m.Voter && m.Reachable:
			voters, present = voters+1, present+1
		case m.ID != id && m.Voter:
			voters++
		}
	}
	if present <= voters/2 {
		return fmt.Errorf("only %d of the %d other voters can be reached, which is no majority; remove the lost ones first", present, voters)
	}
	return n.await(n.raft.RemoveServer(raft.ServerID(id), 0, callTimeout))
}

// Transfer hands the leadership to a member.
func (n *Node) Transfer(to memberlink.Member) error {
	server := serverOf(to)
	return n.await(n.raft.LeadershipTransferToServer(server.ID, server.Address))
}

// Heir returns the voter that could lead soonest.
func Heir(members []Status) (heir Status, found bool) {
	for _, m := range members {
		if m.Voter && m.Reachable && !m.Leader && (!found || m.Lag < heir.Lag) {
			heir, found = m, true
		}
	}
	return heir, found
}

// StepDown hands any leadership to a member that can take it.
func (n *Node) StepDown() {
	if heir, found := Heir(n.Members()); found && n.raft.State() == raft.Leader {
		if err := n.Transfer(heir.Member); err != nil {
			n.options.Logger.Warn("cannot hand the leadership over", "to", heir.String(), "error", err)
		}
	}
}
