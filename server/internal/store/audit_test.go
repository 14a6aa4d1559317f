package store_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

func audit(t *testing.T, s *store.Store, entries ...store.AuditEntry) {
	t.Helper()
	for _, entry := range entries {
		check(t, s.Change(t.Context(), func(tx *store.Tx) error { return tx.Audit(entry) }))
	}
}

func expectIDs(t *testing.T, s *store.Store, filter store.AuditFilter, want ...int64) {
	t.Helper()
	var got []int64
	for _, entry := range testenv.Must(s.AuditLog(t.Context(), filter)) {
		got = append(got, entry.ID)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%+v: got %v, want %v", filter, got, want)
	}
}

func TestTheAuditLogIsFiltered(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s, day := open(t, at), func(n int) time.Time { return time.Date(2027, 1, n, 0, 0, 0, 0, time.UTC) }
		audit(t, s,
			store.AuditEntry{Time: day(1), Who: "admin", Action: "token create", Target: "ci"},
			store.AuditEntry{Time: day(2), Who: "ci", Action: "deploy", Target: "shop", Failure: "it exits"},
			store.AuditEntry{Time: day(3), Who: "admin", Action: "tokens", Target: "shop"})
		expectIDs(t, s, store.AuditFilter{}, 3, 2, 1)
		expectIDs(t, s, store.AuditFilter{Who: "admin"}, 3, 1)
		expectIDs(t, s, store.AuditFilter{Action: "token"}, 1)
		expectIDs(t, s, store.AuditFilter{Action: "token create"}, 1)
		expectIDs(t, s, store.AuditFilter{Action: "%"})
		expectIDs(t, s, store.AuditFilter{Target: "shop", Limit: 1}, 3)
		expectIDs(t, s, store.AuditFilter{Target: "shop", Before: 3}, 2)
		expectIDs(t, s, store.AuditFilter{Failed: true}, 2)
		expectIDs(t, s, store.AuditFilter{Since: day(2), Until: day(3)}, 2)
	})
}

func TestTheAuditLogIsBounded(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s := open(t, at)
		audit(t, s, store.AuditEntry{}, store.AuditEntry{}, store.AuditEntry{})
		check(t, exec(t, s, `UPDATE audit SET id = $1 WHERE id = 3`, store.MaxAuditEntries))
		audit(t, s, store.AuditEntry{Target: "a\x00\xff" + strings.Repeat("ü", store.MaxAuditText)})
		expectIDs(t, s, store.AuditFilter{}, store.MaxAuditEntries+1, store.MaxAuditEntries, 2)
		last := testenv.Must(s.AuditLog(t.Context(), store.AuditFilter{}))[0]
		if !strings.HasPrefix(last.Target, "a??ü") || len(last.Target) > store.MaxAuditText || time.Since(last.Time) > time.Hour {
			t.Error(last)
		}
	})
}
