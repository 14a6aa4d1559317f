package lockload

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

// etcdLocks has a session, which is a lease that is kept alive, on each connection.
type etcdLocks struct {
	sessions []*concurrency.Session
	mutex    bool
	callers  int
}

func dialEtcd(ctx context.Context, target Target) (library, error) {
	e := &etcdLocks{mutex: target.Library == EtcdMutex}
	for range 1 << target.Multiplex {
		c, err := etcd.New(etcd.Config{Endpoints: strings.Split(target.Address, ","), Context: ctx, Logger: zap.NewNop()})
		if err != nil {
			return nil, err
		}
		session, err := concurrency.NewSession(c, concurrency.WithTTL(int(leaseTime.Seconds())))
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		e.sessions = append(e.sessions, session)
	}
	return e, nil
}

func (e *etcdLocks) Close() (err error) {
	for _, session := range e.sessions {
		err = errors.Join(err, session.Close(), session.Client().Close())
	}
	return err
}

func (e *etcdLocks) caller(ctx context.Context) (cycle, error) {
	e.callers++
	session := e.sessions[e.callers%len(e.sessions)]
	if !e.mutex {
		return transactions(ctx, session), nil
	}
	return func(id string, held func()) error {
		mutex := concurrency.NewMutex(session, peerKey(id))
		if err := mutex.Lock(ctx); err != nil {
			return err
		}
		held()
		return mutex.Unlock(ctx)
	}, nil
}

// transactions is the least that makes a lock: create the key under the lease, and delete it if it is still that one.
// Its revision is the fencing token. It reads no range, cannot wait, and goes past the client's wrappers.
func transactions(ctx context.Context, session *concurrency.Session) cycle {
	kv := etcdserverpb.NewKVClient(session.Client().ActiveConnection())
	ifCreatedAt := func(key []byte, revision int64, then *etcdserverpb.RequestOp) (*etcdserverpb.TxnResponse, error) {
		return kv.Txn(ctx, &etcdserverpb.TxnRequest{Success: []*etcdserverpb.RequestOp{then}, Compare: []*etcdserverpb.Compare{
			{Key: key, Target: etcdserverpb.Compare_CREATE, TargetUnion: &etcdserverpb.Compare_CreateRevision{CreateRevision: revision}}}})
	}
	return func(id string, held func()) error {
		key := []byte(peerKey(id))
		locked, err := ifCreatedAt(key, 0, &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestPut{
			RequestPut: &etcdserverpb.PutRequest{Key: key, Lease: int64(session.Lease())}}})
		if err != nil {
			return err
		} else if !locked.Succeeded {
			return fmt.Errorf("%s is held", key)
		}
		held()
		unlocked, err := ifCreatedAt(key, locked.Header.Revision, &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestDeleteRange{
			RequestDeleteRange: &etcdserverpb.DeleteRangeRequest{Key: key}}})
		if err != nil || unlocked.Succeeded {
			return err
		}
		return errNotHeld
	}
}
