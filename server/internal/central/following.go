package central

import (
	"net"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
)

// Confirm returns nil if no other leader had taken over when it was called. What is read after
// it is therefore not stale. Answers that pass through the lock table or change the database do not need it.
func (s *Server) Confirm() error {
	if s.options.Term > 0 && s.commit(&enqueue.Batch{Now: time.Now()}) != nil {
		return protocol.Errorf(protocol.CodeUnavailable, "this member of central services no longer leads")
	}
	return nil
}

// cluster returns what a connection's client is told of the members, which on a single node is nothing.
func (c *connection) cluster() (cluster protocol.Cluster) {
	o := &c.server.options
	if o.Members == nil {
		return cluster
	}
	scheme := ""
	if o.AlwaysTLS {
		scheme = "tls://"
	}
	leader, all := o.Members()
	cluster.Term, cluster.Forwarded = o.Term, isForwarded(c.socket)
	for _, address := range slices.Concat([]string{leader}, all) {
		if address != "" && !slices.Contains(cluster.Members, scheme+address) {
			cluster.Members = append(cluster.Members, scheme+address)
		}
	}
	return cluster
}

// tellMembers follows a renewal, so that a client learns of the members that have joined since it connected.
func (c *connection) tellMembers() {
	if c.told == nil {
		return
	}
	if cluster := c.cluster(); !slices.Equal(cluster.Members, c.told.Members) {
		c.replies, *c.told = cluster.Append(c.replies), cluster
	}
}

// isForwarded reports whether another member has passed a connection on.
func isForwarded(socket net.Conn) bool {
	_, forwarded := socket.(interface{ Forwarded() })
	return forwarded
}
