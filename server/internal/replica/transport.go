package replica

import (
	"context"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/feed"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/server/internal/raftlog"
)

// callTimeout is for one call of Raft's, and for each 256 KiB of a snapshot.
const callTimeout = 3 * time.Second

// Raft's address of a member is its whole Text, so that a call reaches no other member at that address.
func serverOf(m memberlink.Member) raft.Server {
	return raft.Server{ID: raft.ServerID(m.ID), Address: raft.ServerAddress(m.Text())}
}

func memberOf(address raft.ServerAddress) memberlink.Member {
	return memberlink.ParseMember(string(address))
}

// transport is Raft's own, over the members' link.
type transport struct {
	*raft.NetworkTransport
	node     *Node
	incoming *feed.Listener
	started  chan struct{} // node.raft is set

	mutex    sync.Mutex
	contacts map[string]contact // by ID
}

// contact is what was last heard from another member.
type contact struct {
	at      time.Time
	index   uint64 // the end of its log
	version string
}

func newTransport(n *Node) *transport {
	t := &transport{node: n, started: make(chan struct{}), contacts: map[string]contact{}}
	t.incoming = feed.New(feed.Address(n.options.Identity.Self.Text()))
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: stream{t.incoming, t}, Logger: hclog.NewNullLogger(), MaxPool: 2, Timeout: callTimeout,
		MaxRPCsInFlight: 1, // no pipeline, which would bypass AppendEntries and its wait for the sync
	})
	return t
}

// ServeRaft takes a connection whose purpose is memberlink.Raft, and which has been answered.
func (n *Node) ServeRaft(conn net.Conn) { n.transport.incoming.Offer(n.transport.untilStop(conn)) }

// SetHeartbeatHandler declines Raft's shortcut for heartbeats, which changes the term beside the goroutine that owns it.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntries implements raft.Transport. It tries again by itself, because Raft backs off for up to 10 s, and
// a member that has just come back may be needed for the majority at once.
func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	<-t.started
	for n := t.node; ; {
		err := t.NetworkTransport.AppendEntries(id, to, request, response)
		if err == nil {
			t.note(string(id), func(c *contact) {
				if c.at, c.index = time.Now(), response.LastLog; response.Success && len(request.Entries) > 0 {
					c.index = request.Entries[len(request.Entries)-1].Index
				}
			})
			if len(request.Entries) == 0 {
				return nil
			}
			return n.storage.log.AwaitSync(request.Entries[len(request.Entries)-1].Index) // see overlappingLog
		}
		if isHeartbeat := request.LeaderCommitIndex == 0 && len(request.Entries) == 0; isHeartbeat || !waits.Sleep(n.life, n.options.ElectionTimeout/10) {
			return err
		}
		if _, listed := n.Find(string(id)); !listed || n.raft.State() != raft.Leader || n.raft.CurrentTerm() != request.Term {
			return err
		}
	}
}

func (t *transport) note(id string, change func(*contact)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	c := t.contacts[id]
	change(&c)
	t.contacts[id] = c
}

func (t *transport) contact(id string) contact {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.contacts[id]
}

// untilStop has a connection closed when the node stops, which would otherwise wait for its calls.
func (t *transport) untilStop(conn net.Conn) net.Conn {
	return boundConn{conn, context.AfterFunc(t.node.life, func() { conn.Close() })}
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

// stream is the raft.StreamLayer.
type stream struct {
	*feed.Listener
	transport *transport
}

// Dial implements raft.StreamLayer.
func (s stream) Dial(to raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	n, member := s.transport.node, memberOf(to)
	ctx, cancel := context.WithTimeout(n.life, min(timeout, 2*n.options.ElectionTimeout))
	defer cancel()
	conn, answer, err := n.options.Link.Dial(ctx, member, memberlink.Hello{Purpose: memberlink.Raft})
	if err != nil {
		return nil, err
	}
	s.transport.note(member.ID, func(c *contact) { c.version = answer.Version })
	return s.transport.untilStop(conn), nil
}

// votes is the raft.StableStore.
type votes struct{ *raftlog.Store }

// SetUint64 ends the calling goroutine where Raft would panic. The node has been stopped with the reason.
func (v votes) SetUint64(key []byte, value uint64) error {
	if v.Store.SetUint64(key, value) != nil {
		runtime.Goexit()
	}
	return nil
}
