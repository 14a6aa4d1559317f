package central

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/store"
)

// Functions of central services.
const (
	// FunctionAuditLog takes a store.AuditFilter and returns a list of store.AuditEntry.
	FunctionAuditLog = "audit.list"
	// FunctionAudit takes the store.AuditEntry of an action that did not pass through central services, which set who and when.
	FunctionAudit = "audit.add"
	// FunctionAuditOrder is FunctionAudit for a controller, all of whose actions get "instance " in front.
	FunctionAuditOrder = "audit.order"
)

const (
	// auditWait is how long an action waits for its entry to be stored.
	auditWait  = time.Second
	auditRetry = time.Second
	// maxUnstoredAudits is how many entries wait for a database that is away. The log has the rest.
	maxUnstoredAudits = 1000
)

// auditQueue holds entries until they are stored.
type auditQueue struct {
	added chan struct{}

	mutex   sync.Mutex
	entries []store.AuditEntry
	tried   chan struct{} // closed after the next attempt to store entries
}

// Audit records an admin action of ctx's caller, which failed if err is not nil. The action is the
// command without "weft", such as "token create". No argument may hold a secret. If the
// database is away, Audit returns within a second, and the entry is stored later.
func (s *Server) Audit(ctx context.Context, action, target, detail string, err error) {
	select {
	case <-s.audit(client.CallerOf(ctx).Token, action, target, detail, err):
	case <-time.After(auditWait):
	case <-s.life.Done():
	}
}

// audit is Audit without the wait.
func (s *Server) audit(who, action, target, detail string, err error) (tried <-chan struct{}) {
	entry := store.AuditEntry{Time: time.Now(), Who: who, Action: action, Target: target, Detail: detail}
	if refusal, ok := errors.AsType[*protocol.CallError](err); ok {
		entry.Failure = refusal.Message
	}
	if err != nil && entry.Failure == "" {
		entry.Failure = err.Error()
	}
	q := &s.audits
	entry = entry.Clipped()
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.entries) < maxUnstoredAudits {
		q.entries = append(q.entries, entry)
	} else {
		s.logUnstored(entry)
	}
	select {
	case q.added <- struct{}{}:
	default:
	}
	return q.tried
}

func (s *Server) logUnstored(e store.AuditEntry) {
	s.log.Warn("an action is missing from the audit log", "at", e.Time, "by", e.Who, "action", e.Action, "target", e.Target, "detail", e.Detail, "error", e.Failure)
}

// keepAuditLog stores entries until the server stops.
func (s *Server) keepAuditLog() {
	var retry <-chan time.Time
	for s.life.Err() == nil {
		select {
		case <-s.audits.added:
		case <-retry:
		case <-s.life.Done():
		}
		if retry = nil; len(s.storeAudits()) > 0 {
			retry = time.After(auditRetry)
		}
	}
}

// storeAudits returns the entries that it could not store.
func (s *Server) storeAudits() []store.AuditEntry {
	q := &s.audits
	q.mutex.Lock()
	entries, tried := slices.Clone(q.entries), q.tried
	q.tried = make(chan struct{})
	q.mutex.Unlock()
	defer close(tried)
	if len(entries) == 0 {
		return nil
	}
	err := s.database.Change(context.Background(), func(tx *store.Tx) error {
		for _, entry := range entries {
			if err := tx.Audit(entry); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return entries
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.entries = slices.Delete(q.entries, 0, len(entries))
	return nil
}

func (s *Server) serveAuditLog() error {
	s.Serve(FunctionAuditLog, protocol.MayAdminister, reading(s.database.AuditLog))
	s.Serve(FunctionAudit, protocol.MayAdminister, client.JSON(s.addAudit))
	s.Serve(FunctionAuditOrder, protocol.MayJoin, client.JSON(func(ctx context.Context, e store.AuditEntry) (struct{}, error) {
		e.Action, e.Detail = "instance "+e.Action, strings.TrimSpace(e.Detail+" (ordered on its host)")
		return s.addAudit(ctx, e)
	}))
	return nil
}

func (s *Server) addAudit(ctx context.Context, e store.AuditEntry) (struct{}, error) {
	var err error
	if e.Failure != "" {
		err = errors.New(e.Failure)
	}
	s.Audit(ctx, e.Action, e.Target, e.Detail, err)
	return struct{}{}, nil
}
