package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/server/internal/version"
)

// meet serves a connection from another member.
func (m *member) meet(socket net.Conn) {
	conn, hello, err := m.link.Accept(socket)
	if err != nil {
		m.log.Debug("a member was refused", "from", socket.RemoteAddr(), "error", err)
		socket.Close()
		return
	}
	answer := memberlink.Answer{Version: version.Weft()}
	answer.Leader, _, _ = m.node.Leader()
	switch hello.Purpose {
	case memberlink.Client, memberlink.Admin:
		m.receive(conn, hello)
		return
	case memberlink.Raft:
	case memberlink.Enrol, memberlink.Enquire:
		answer.Unwanted = m.judge(hello)
	default:
		answer.Refusal = fmt.Sprintf("it does not know %q; upgrade its weft binary", hello.Purpose)
	}
	if conn.Reply(answer) == nil && hello.Purpose == memberlink.Raft {
		m.node.ServeRaft(conn)
	} else {
		conn.Close()
	}
}

// judge enrols a newcomer, and returns why a caller is no member. Only a leader that proves itself may say that.
func (m *member) judge(hello memberlink.Hello) (unwanted string) {
	t := m.term.Load()
	if _, listed := m.node.Find(hello.From.ID); listed || t == nil || t.life.Err() != nil || t.confirm() != nil {
		return ""
	}
	if _, listed := m.node.Find(hello.From.ID); listed {
		return ""
	} else if hello.Purpose == memberlink.Enquire {
		return "member " + hello.From.ID + " has been removed from the cluster"
	}
	if err := m.node.CheckRoom(hello.From.Address); err != nil {
		return err.Error()
	}
	if _, err := m.link.Ask(t.life, hello.From, memberlink.Raft); err != nil && t.life.Err() == nil {
		return fmt.Sprintf("the leader cannot reach this member: %v; check --listen and the firewall", err)
	}
	if m.node.Add(hello.From) == nil {
		m.log.Info("a member has joined", "member", hello.From.String())
	}
	return ""
}

// enrol reports whether a new member has got its vote.
func (m *member) enrol() bool {
	for warned := time.Now(); waits.Sleep(m.life, m.ElectionTimeout/10); {
		switch status, _ := m.node.Find(m.identity.Self.ID); {
		case status.Voter:
			return true
		case m.node.IsNew():
			m.askAround(memberlink.Enrol)
		case !m.node.HearsLeader():
			m.askAround(memberlink.Enquire)
		}
		if time.Since(warned) > memberlink.Timeout && m.node.IsNew() {
			warned = time.Now()
			m.log.Warn("no leader has taken this member in yet; it and the others must reach each other's addresses, so check --listen and the firewall",
				"address", m.identity.Self.Address, "others", fmt.Sprint(m.identity.Contacts))
		}
	}
	return false
}

// keepStanding enrols a new member, and stops one that has been removed.
func (m *member) keepStanding() {
	if m.node.IsNew() && !m.enrol() {
		return
	}
	for m.Ready(); waits.Sleep(m.life, 2*m.ElectionTimeout); {
		if !m.node.HearsLeader() {
			m.askAround(memberlink.Enquire)
		}
	}
}

// askAround asks the members that this one knows, and the leaders that they name, until a leader has answered.
func (m *member) askAround(purpose memberlink.Purpose) {
	peers := slices.Clone(m.identity.Contacts)
	for _, status := range m.node.Members() {
		peers = slices.Insert(peers, 0, status.Member)
	}
	asked := map[string]bool{m.identity.Self.ID: true, "": true}
	for ; len(peers) > 0; peers = peers[1:] {
		peer := peers[0]
		if asked[peer.ID] {
			continue
		}
		asked[peer.ID] = true
		ctx, cancel := context.WithTimeout(m.life, max(patience*m.ElectionTimeout, time.Second))
		answer, err := m.link.Ask(ctx, peer, purpose)
		switch cancel(); {
		case errors.Is(err, memberlink.ErrOtherCluster):
			m.log.Warn("another member's address has been taken over", "error", err)
		case answer.Unwanted != "" && purpose == memberlink.Enquire:
			m.bar(answer.Unwanted)
			return
		case answer.Unwanted != "":
			m.stop(errors.New(answer.Unwanted))
			return
		case answer.Leader.ID == peer.ID:
			return
		default:
			peers = slices.Insert(peers, 1, answer.Leader)
		}
	}
}
