package store_test

import (
	"errors"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

func TestAnOlderTokenIsFenced(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s := storetest.Open(t, at)
		write := func(token uint64) error {
			return s.Fenced(t.Context(), store.Fence{Name: "a", Token: token}, func(tx *store.Tx) error { return tx.Audit(store.AuditEntry{}) })
		}
		testenv.Check(t, errors.Join(write(5), write(5), write(1<<60)))
		if err := write(5); !errors.Is(err, store.ErrFenced) {
			t.Error(err)
		}
		s.Close()
		if log := testenv.Must(storetest.Open(t, at).AuditLog(t.Context(), store.AuditFilter{})); len(log) != 3 {
			t.Error(log)
		}
	})
}
