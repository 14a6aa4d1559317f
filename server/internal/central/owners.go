package central

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
)

// Owner addresses an owner with a lease of its own, for callers in this
// process. Every error is a *protocol.Error, or the context's.
type Owner struct {
	server *Server
	id     string
	key    string
}

// Owner returns the owner with an ID, for one request. A request repeated with
// the same idempotency key takes effect once; "" means none. If there is no such
// owner, its methods fail with protocol.CodeLeaseEnded.
func (s *Server) Owner(id, idempotencyKey string) Owner { return Owner{s, id, idempotencyKey} }

// do runs an operation and commits it.
func (s *Server) do(operation func(*enqueue.Batch) error) error {
	s.mutex.Lock()
	if s.life.Err() != nil {
		s.mutex.Unlock()
		return errStopped
	}
	s.running.Add(1)
	s.mutex.Unlock()
	defer s.running.Done()
	b := enqueue.Batch{Now: time.Now(), Pause: s.newPacer(restOfSurveys).pause}
	err := operation(&b)
	s.stir()
	if failure := s.commit(&b); failure != nil {
		return protocol.Errorf(protocol.CodeUnavailable, "%v", failure)
	}
	return err
}

// callFor ties an idempotency key to the request it came with.
func callFor(key string, request *protocol.Request) enqueue.Call {
	if key == "" {
		return enqueue.Call{Key: enqueue.CallKey(newLeaseID())}
	}
	name, digest := sha256.Sum256([]byte(key)), sha256.Sum256(request.Append(nil))
	return enqueue.Call{Key: enqueue.CallKey(name[:]), Seq: binary.LittleEndian.Uint64(digest[:]) | 1}
}

// OpenOwner makes an owner and returns its ID. credential is the name of the caller's token, or empty for central services.
func (s *Server) OpenOwner(ttl time.Duration, who protocol.Identity, credential, idempotencyKey string) (id string, err error) {
	terms := enqueue.Terms{ID: newLeaseID(), TTL: ttl, Identity: who, Credential: cmp.Or(credential, ownCredential), Detached: true}
	if idempotencyKey != "" {
		terms.OpenedBy = callFor(credential+"."+idempotencyKey, &protocol.Request{Type: protocol.TypeOpenLease, TTL: ttl, Identity: who})
	}
	err = s.do(func(b *enqueue.Batch) error {
		lease, err := s.table.Open(b, terms)
		if err == nil {
			id = protocol.OwnerID{Lease: lease.ID}.String()
		}
		return err
	})
	return id, err
}

// run finds the owner's lease and commits one operation under it.
func (o Owner) run(asked protocol.Request, operation func(*enqueue.Batch, *enqueue.Request) (uint64, error)) (value uint64, err error) {
	err = o.server.do(func(b *enqueue.Batch) error {
		id, malformed := protocol.ParseOwnerID(o.id)
		lease, err := o.server.table.Lookup(id.Lease)
		if malformed != nil || err != nil || id.Number != 0 || !lease.Detached {
			return protocol.Errorf(protocol.CodeLeaseEnded, "the owner has ended or never existed")
		}
		value, err = operation(b, &enqueue.Request{Lease: lease, Call: callFor(o.key, &asked), Locks: asked.Locks})
		return err
	})
	return value, err
}

// Renew gives the owner's lease its full time again, and returns that time and its latest losses.
func (o Owner) Renew() (ttl time.Duration, lost []protocol.Event, err error) {
	_, err = o.run(protocol.Request{Type: protocol.TypeRenew}, func(_ *enqueue.Batch, r *enqueue.Request) (uint64, error) {
		err := o.server.table.Renew(r.Lease)
		ttl, lost = r.Lease.TTL, o.server.table.Losses(r.Lease)
		return 0, err
	})
	return ttl, lost, err
}

// End ends the owner and its locks.
func (o Owner) End() error {
	_, err := o.run(protocol.Request{Type: protocol.TypeEndLease}, func(b *enqueue.Batch, r *enqueue.Request) (uint64, error) {
		return 0, o.server.table.End(b, r.Lease)
	})
	return err
}

// Unlock counts down locks and returns how many matched.
func (o Owner) Unlock(locks []protocol.Lock) (uint64, error) {
	return o.run(protocol.Request{Type: protocol.TypeUnlock, Locks: locks}, o.server.table.Unlock)
}

// UnlockAll releases all the owner's locks and returns how many there were.
func (o Owner) UnlockAll() (uint64, error) {
	return o.run(protocol.Request{Type: protocol.TypeUnlockAll}, o.server.table.UnlockAll)
}

// Rollback drops the transaction scope and returns how many locks it touched.
func (o Owner) Rollback() (uint64, error) {
	return o.run(protocol.Request{Type: protocol.TypeRollback}, o.server.table.Rollback)
}

// HandOver moves the transaction scope to a new owner and returns its ID and token.
func (o Owner) HandOver(ttl time.Duration) (string, uint64, error) {
	var heir protocol.OwnerID
	token, err := o.run(protocol.Request{Type: protocol.TypeHandOver, TTL: ttl}, func(b *enqueue.Batch, r *enqueue.Request) (uint64, error) {
		heir.Lease = o.server.heirOf(r.Lease, r.Call)
		return o.server.table.HandOver(b, r, heir.Lease, ttl)
	})
	if err != nil {
		return "", 0, err
	}
	return heir.String(), token, nil
}

// mailbox takes the one answer that a waiter gets.
type mailbox chan protocol.Reply

func (m mailbox) Deliver(reply protocol.Reply) { m <- reply }

// Lock sets locks and returns the fencing token, waiting for at most wait. If
// ctx ends first, no lock is left behind, unless the request has an idempotency
// key: then a grant stays for the retry to find.
func (o Owner) Lock(ctx context.Context, locks []protocol.Lock, wait time.Duration) (uint64, error) {
	s := o.server
	var request *enqueue.Request
	answer := make(mailbox, 1)
	token, err := o.run(protocol.Request{Type: protocol.TypeLock, Locks: locks}, func(b *enqueue.Batch, r *enqueue.Request) (uint64, error) {
		if request = r; wait > 0 {
			r.Wait = answer
		}
		return s.table.Lock(b, r)
	})
	if errors.Is(err, enqueue.ErrWaiting) {
		token, err = s.await(ctx, request, answer, wait)
	}
	if ctx.Err() == nil || o.key != "" && err == nil {
		return token, err
	}
	if err == nil && !enqueue.Promotes(locks) {
		_, err := o.run(protocol.Request{Type: protocol.TypeUnlock, Locks: locks}, func(b *enqueue.Batch, r *enqueue.Request) (uint64, error) {
			r.Token = token
			return s.table.Unlock(b, r)
		})
		if err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}

func (s *Server) await(ctx context.Context, r *enqueue.Request, answer mailbox, wait time.Duration) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for patience := ctx.Done(); ; patience = nil {
		select {
		case reply := <-answer:
			if reply.Err != nil {
				return 0, reply.Err
			}
			return reply.Value, nil
		case <-s.life.Done():
			return 0, errStopped
		case <-patience:
			if err := s.do(func(b *enqueue.Batch) error { return s.table.Withdraw(b, r.Lease, r.Call, answer) }); err != nil {
				return 0, err
			}
		}
	}
}
