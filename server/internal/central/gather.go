package central

import (
	"errors"
	"syscall"
	"time"

	"github.com/weft/weft/internal/rawsocket"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/groupcommit"
)

// gatherer has a connection's callers share one round of a cluster, where they would otherwise take turns in two.
type gatherer struct {
	groupcommit.Gathering
	reader *protocol.Reader
	socket syscall.RawConn // nil if another member passes the connection on
	// took is that of the last round, until the requests that had waited for it have been counted.
	took time.Duration
}

// newGatherer returns nil on a single node, whose commits cost next to nothing.
func (c *connection) newGatherer(reader *protocol.Reader) *gatherer {
	if c.server.options.Leadership == nil {
		return nil
	}
	g := &gatherer{reader: reader}
	if socket, ok := c.socket.(syscall.Conn); ok {
		g.socket, _ = socket.SyscallConn() // or else it does without
	}
	return g
}

// committed comes before the replies go out, so that what it reads is from other callers.
func (g *gatherer) committed(took time.Duration) {
	g.Seal()
	waiting := g.reader.HasFrame()
	if !waiting && g.socket != nil && g.socket.Control(func(fd uintptr) { waiting = rawsocket.Readable(fd) }) == nil && waiting {
		_ = g.reader.Fill() // the next one fails too
	}
	if waiting {
		g.took = took
	} else {
		g.Stored(took)
	}
}

// gather runs the requests that have been read, and then those that are about to come.
func (c *connection) gather() (malformed error) {
	g := c.gatherer
	if malformed = c.runRequests(g.reader); g.took > 0 {
		g.Stored(g.took)
		g.took = 0
	}
	g.WaitWith(func(deadline time.Time) bool {
		if malformed != nil || len(c.replies) >= flushAbove {
			return false
		}
		if errors.Join(c.socket.SetReadDeadline(deadline), g.reader.Fill(), c.socket.SetReadDeadline(time.Time{})) != nil {
			return false
		}
		malformed = c.runRequests(g.reader)
		return true
	})
	return malformed
}
