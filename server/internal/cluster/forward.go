package cluster

import (
	"context"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/feed"
	"github.com/weft/weft/server/internal/memberlink"
)

const (
	// patience is how many election timeouts a connection waits for a leader.
	patience = 6
	// spareGuests is the room above the limit of connections, for members and for those who are told why not.
	spareGuests = 256
)

// host gives each connection a goroutine, up to a limit.
func (m *member) host(serve func(net.Conn)) func(net.Conn) {
	return func(conn net.Conn) {
		if m.guests.Add(1) > int64(m.Central.MaxConnections+spareGuests) {
			m.guests.Add(-1)
			conn.Close()
			return
		}
		go func() {
			defer m.guests.Add(-1)
			serve(conn)
		}()
	}
}

// sort tells members from clients.
func (m *member) sort(socket net.Conn) {
	switch isMember, err := memberlink.IsMember(socket); {
	case err != nil:
		socket.Close()
	case isMember:
		m.meet(socket)
	default:
		m.pass(socket, memberlink.Client)
	}
}

// pass takes a client's connection to central services, wherever they run. During an election it waits.
func (m *member) pass(socket net.Conn, purpose memberlink.Purpose) {
	wait, arrived := patience*m.ElectionTimeout, time.Now()
	for m.life.Err() == nil {
		leader, since, reign := m.node.Leader()
		if time.Since(arrived) > wait || leader.ID == "" && time.Since(since) > wait {
			break
		}
		switch {
		case leader.ID == m.identity.Self.ID:
			if inlet := m.inlet(purpose); inlet != nil {
				inlet.Offer(socket)
				return
			}
		case m.guests.Load() > int64(m.Central.MaxConnections):
			m.refuse(socket, purpose, protocol.Exceeded("connections", "no more than %d connections are allowed", m.Central.MaxConnections))
			return
		case leader.ID != "" && m.forward(reign, socket, leader, purpose):
			return
		}
		waits.Sleep(reign, retryPause)
	}
	m.refuse(socket, purpose, m.whyAway())
}

// inlet returns nil unless central services serve in this process.
func (m *member) inlet(purpose memberlink.Purpose) *feed.Listener {
	if t := m.term.Load(); t != nil && t.life.Err() == nil && waits.Over(t.serving) {
		return t.inlets[purpose]
	}
	return nil
}

// forward copies bytes both ways until either side or the reign ends. It reports false if the leader did not take the connection.
func (m *member) forward(reign context.Context, socket net.Conn, leader memberlink.Member, purpose memberlink.Purpose) bool {
	opening, cancel := context.WithTimeout(reign, (patience+1)*m.ElectionTimeout)
	defer cancel()
	conn, _, err := m.link.Dial(opening, leader, memberlink.Hello{Purpose: purpose, Local: socket.LocalAddr().String(), Remote: socket.RemoteAddr().String()})
	if err != nil {
		return false
	}
	hangUp := func() {
		socket.Close()
		conn.Close()
	}
	defer hangUp()
	defer context.AfterFunc(reign, hangUp)()
	go func() {
		if _, err := io.Copy(conn, socket); err != nil || conn.CloseWrite() != nil {
			hangUp()
		}
	}()
	_, _ = io.Copy(socket, conn) // the client sees any failure as the end of its connection
	return true
}

// receive gives central services a connection that another member passes on.
func (m *member) receive(conn memberlink.Conn, hello memberlink.Hello) {
	for arrived := time.Now(); time.Since(arrived) < patience*m.ElectionTimeout && m.leads(); waits.Sleep(m.life, retryPause) {
		if inlet := m.inlet(hello.Purpose); inlet != nil && conn.Reply(memberlink.Answer{}) == nil {
			inlet.Offer(passedOn{conn, addressOf(hello.Local, hello.From), addressOf(hello.Remote, hello.From)})
			return
		}
	}
	_ = conn.Reply(memberlink.Answer{Refusal: "it does not serve"}) // the other member tries again either way
	conn.Close()
}

func (m *member) leads() bool {
	leader, _, _ := m.node.Leader()
	return leader.ID == m.identity.Self.ID && m.life.Err() == nil
}

// passedOn has the addresses of the client's own connection, which decide on TLS and appear in logs.
type passedOn struct {
	memberlink.Conn
	local, remote net.Addr
}

func (c passedOn) LocalAddr() net.Addr  { return c.local }
func (c passedOn) RemoteAddr() net.Addr { return c.remote }

// Forwarded has central services tell the client to come directly.
func (passedOn) Forwarded() {}

func addressOf(text string, via memberlink.Member) net.Addr {
	if address, err := netip.ParseAddrPort(text); err == nil {
		return net.TCPAddrFromAddrPort(address)
	}
	return &net.UnixAddr{Net: "unix", Name: "the socket of member " + via.ID}
}
