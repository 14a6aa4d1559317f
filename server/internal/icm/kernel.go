package icm

import (
	"cmp"
	"maps"
	"net/netip"

	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/shm"
)

// This file joins connections to what the kernel knows of them.

// QuestionPeers takes a PeersQuery to Peers.
const QuestionPeers = "peers"

// PeersQuery asks for what the kernel cannot tell.
type PeersQuery struct {
	Listed []Ends `json:"listed"`
	Limit  int    `json:"limit"` // of Unix sockets
}

// Ends are a socket's own addresses, whatever a PROXY header says.
type Ends struct {
	Local string `json:"local"`
	Peer  string `json:"peer"`
}

// Peers is the clients behind proxies, and the connections that are not TCP.
type Peers struct {
	Clients     map[int]string    `json:"clients"` // by their place in Listed
	Unix        []kernelwatch.Row `json:"unix"`
	UnixSockets int               `json:"unix_sockets"`
}

// follow returns a new connection's local address, and begins to follow it in the kernel.
func (a accepted) follow() (local netip.AddrPort, socket kernelwatch.Socket) {
	if !a.peer.IsValid() {
		return local, socket
	}
	if local = a.listener.bound; local.Addr().IsUnspecified() {
		local = localAddress(a.fd)
	}
	return local, kernelwatch.Installed().Accept(kernelwatch.Ends{Local: local, Peer: a.peer})
}

// kernelDelays measures the request whose head is at the start of the input. now is later than the last read.
func (c *conn) kernelDelays(headLength int, now shm.Time) kernelwatch.Delays {
	return c.loop.kernel.Request(&c.kernel, c.fd, headLength, c.in.Len()-headLength, now)
}

// kernelDelays measures the call that is being admitted, from its last byte.
func (c *callConn) kernelDelays(now shm.Time) kernelwatch.Delays {
	return c.loop.kernel.Request(&c.kernel, c.fd, 1, c.unparsed, now)
}

func (m *icm) peers(query PeersQuery) (Peers, error) {
	places := make(map[Ends]int, len(query.Listed))
	for i, ends := range query.Listed {
		places[ends] = i
	}
	all := Peers{Clients: map[int]string{}}
	for _, own := range collect(m, func(l *loop) []Peers { return []Peers{l.peers(places, query.Limit)} }) {
		maps.Copy(all.Clients, own.Clients)
		all.Unix, all.UnixSockets = append(all.Unix, own.Unix[:min(len(own.Unix), query.Limit-len(all.Unix))]...), all.UnixSockets+own.UnixSockets
	}
	return all, nil
}

func (l *loop) peers(places map[Ends]int, limit int) Peers {
	own := Peers{Clients: map[int]string{}}
	addUnix := func(port, local, remote, proxy string) {
		if own.UnixSockets++; len(own.Unix) < limit {
			own.Unix = append(own.Unix, kernelwatch.Row{Port: port, Local: local, Remote: remote, Proxy: proxy, State: "open", Source: kernelwatch.SourceNone})
		}
	}
	each(l, func(c *conn) {
		if !c.kernel.IsTCP() {
			ends := cmp.Or(c.proxy, new(Ends))
			addUnix(kernelwatch.PortHTTP, cmp.Or(ends.Local, string(c.local)), string(c.remote), ends.Peer)
		} else if c.proxy != nil {
			if place, listed := places[*c.proxy]; listed {
				own.Clients[place] = string(c.remote)
			}
		}
	})
	each(l, func(c *callConn) {
		if !c.kernel.IsTCP() {
			addUnix(kernelwatch.PortFunctions, l.icm.functions.Address, "@", "")
		}
	})
	return own
}
