package central

import (
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
)

// handle runs a request and queues its reply.
func (c *connection) handle(r *protocol.Request) {
	reply := protocol.Reply{Type: protocol.TypeDone, Stream: r.Stream, Seq: r.Seq}
	err := c.run(r, &reply)
	if err != nil {
		if errors.Is(err, enqueue.ErrWaiting) {
			return
		}
		reply = enqueue.NewReply(enqueue.Call{Stream: r.Stream, Seq: r.Seq}, 0, err)
	}
	c.replies = reply.Append(c.replies)
}

func (c *connection) run(r *protocol.Request, reply *protocol.Reply) (err error) {
	s, b := c.server, &c.batch
	if err := c.authorize(r.Type); err != nil {
		return err
	}
	switch r.Type {
	case protocol.TypeOpenLease, protocol.TypeResumeLease:
		reply.Type = protocol.TypeLease
		reply.Lease, err = c.attach(r)
		return err
	case protocol.TypeList:
		return c.list(r, s.List)
	case protocol.TypeWaiters:
		return c.list(r, s.Waiters)
	case protocol.TypeRemove:
		reply.Type, reply.Page = protocol.TypePage, new(protocol.Page)
		*reply.Page, err = s.remove(b, r.Filter, c.grant().Identity(), c.describe())
		return err
	case protocol.TypeStats:
		reply.Type, reply.Stats = protocol.TypeReport, new(s.Stats())
		return nil
	case protocol.TypeRevoke:
		reply.Value, err = c.revokeWorker(r.Label)
		return err
	}
	if c.lease == nil {
		return protocol.Errorf(protocol.CodeInvalid, "open or resume a lease first")
	}
	return c.runUnderLease(r, reply)
}

func (c *connection) runUnderLease(r *protocol.Request, reply *protocol.Reply) (err error) {
	table, b := c.server.table, &c.batch
	request := enqueue.Request{Lease: c.lease, Owner: r.Owner, Call: enqueue.Call{Stream: r.Stream, Seq: r.Seq},
		Locks: r.Locks, Label: r.Label, Under: r.Under, Token: r.Token, Borrowed: r.Borrows()}
	if r.Seq == 0 {
		return protocol.Errorf(protocol.CodeInvalid, "sequence numbers begin at 1")
	}
	if len(c.aside) > 0 {
		c.awaitAside(r)
	}
	switch r.Type {
	case protocol.TypeLock:
		request.Wait = c
		reply.Value, err = c.lock(&request)
	case protocol.TypeTryLock:
		reply.Value, err = c.lock(&request)
	case protocol.TypeUnlock:
		reply.Value, err = table.Unlock(b, &request)
	case protocol.TypeCancel:
		if len(r.Locks) == 0 {
			heir := c.server.heirOf(c.lease, enqueue.Call{Stream: r.Stream, Seq: r.Cancelled})
			return table.CancelMove(b, &request, r.Cancelled, heir)
		}
		reply.Value, err = table.Cancel(b, &request, r.Cancelled)
	case protocol.TypeUnlockAll:
		reply.Value, err = table.UnlockAll(b, &request)
	case protocol.TypeRollback:
		reply.Value, err = table.Rollback(b, &request)
	case protocol.TypeCloseOwner:
		reply.Value, err = table.CloseOwner(b, &request)
	case protocol.TypeHandOver:
		reply.Type, reply.Lease = protocol.TypeLease, c.server.heirOf(c.lease, request.Call)
		_, err = table.HandOver(b, &request, reply.Lease, r.TTL)
	case protocol.TypeAdopt:
		if err = c.server.Owner(protocol.OwnerID{Lease: r.Lease}.String(), "").MayUse(c.grant()); err == nil {
			reply.Value, err = table.Adopt(b, &request, r.Lease)
		}
	case protocol.TypeWatch:
		err = table.Watch(b, &request)
	case protocol.TypeRenew:
		err = table.Renew(c.lease)
		c.tellMembers()
	case protocol.TypeEndLease:
		err = table.End(b, c.lease)
	}
	return err
}

// attach gives the connection a new lease, or takes one over from an earlier connection.
func (c *connection) attach(r *protocol.Request) (id protocol.LeaseID, err error) {
	table, token := c.server.table, c.grant().Name
	if c.lease != nil {
		return id, protocol.Errorf(protocol.CodeInvalid, "the connection has a lease already")
	}
	var lease *enqueue.Lease
	if r.Type == protocol.TypeOpenLease {
		lease, err = table.Open(&c.batch, enqueue.Terms{ID: newLeaseID(), TTL: r.TTL, Identity: r.Identity, Credential: token})
	} else if lease, err = table.Lookup(r.Lease); err == nil {
		if lease.Detached || lease.Credential != token {
			return id, protocol.Errorf(protocol.CodeForbidden, "the lease was not opened on a connection with this token")
		}
		err = table.Renew(lease)
	}
	if err != nil {
		return id, err
	}
	c.lease = lease
	// What the earlier connection has read must not run after this one's resends.
	if earlier, ok := table.Attach(&c.batch, lease, c).(*connection); ok {
		earlier.socket.Close()
		<-earlier.done
	}
	return lease.ID, nil
}

func (c *connection) describe() string {
	who := fmt.Sprintf("token %s from %s", c.grant().Name, c.socket.RemoteAddr())
	if c.lease != nil {
		who += ", " + c.lease.Who()
	}
	return who
}

func newLeaseID() (id protocol.LeaseID) {
	rand.Read(id[:])
	return id
}

// heirOf names the lease that a hand-over makes, the same for a resend.
func (s *Server) heirOf(l *enqueue.Lease, call enqueue.Call) protocol.LeaseID {
	if call.Seq == 0 {
		return newLeaseID()
	}
	id := s.authority.Derive(fmt.Sprintf("heir %x %d %x %d", l.ID, call.Stream, call.Key, call.Seq))
	return protocol.LeaseID(id)
}

func (s *Server) remove(b *enqueue.Batch, filter *protocol.Filter, token, by string) (protocol.Page, error) {
	page, err := s.table.Remove(b, filter)
	for _, row := range page.Rows {
		s.log.Warn("lock removed by an administrator", "lock", row.Key.String(), "mode", row.Mode.String(), "token", row.Token,
			"owner", row.Owner.String(), "holder", row.Who(), "by", by)
	}
	if len(page.Rows) > 0 { // without waiting: the connection may carry renewals
		first := page.Rows[0]
		s.audit(token, "locks remove", first.Key.String(), fmt.Sprintf("%d removed, the first held by %s", len(page.Rows), first.Who()), err)
	}
	return page, err
}
