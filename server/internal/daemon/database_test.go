package daemon

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/daemon/ledger"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

func withToken(db *store.Store, token uint64) *database {
	return &database{store: db, fence: store.Fence{Name: "daemons", Token: token}}
}

func TestALedgerComesBackThroughCheckpoints(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		ctx, d := t.Context(), withToken(storetest.Open(t, at), 1)
		l := testenv.Must(d.load(ctx))
		l.LeastLog = 1
		write := func() *ledger.Batch {
			b := l.Seal(nil)
			testenv.Check(t, d.write(ctx, b))
			testenv.Check(t, d.write(ctx, b)) // as after a commit whose outcome is unknown
			return b
		}
		for i := range rowsPerRead + 50 {
			l.Add(&ledger.Daemon{ID: fmt.Sprint(i), Charter: ledger.Charter{Serial: uint64(i)}})
		}
		large := l.Daemons()[0]
		for _, size := range []int{partBytes + 1000, 1000} { // its image shrinks from two parts to one
			for dropped := false; !dropped || l.Checkpointing(); dropped = write().DropBelow != 0 || dropped {
				large.Saved = make([]byte, size, size+100_000)
				rand.Read(large.Saved)
				if large.Params = nil; size == 1000 { // so that the log grows
					large.Params = large.Saved[:50_000]
				}
				l.Change(large, ledger.PartSaved|ledger.PartCharter)
			}
			l.Remove(l.Daemons()[1])
			write()
			back := testenv.Must(d.load(ctx)).Daemons()
			if len(back) != len(l.Daemons()) || !bytes.Equal(back[0].Saved, large.Saved) {
				t.Fatalf("%d of %d daemons came back, the first with %d of %d bytes", len(back), len(l.Daemons()), len(back[0].Saved), size)
			}
		}
	})
}

func TestDeposedCentralServicesWriteNothing(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		ctx, db := t.Context(), storetest.Open(t, at)
		old, successor := withToken(db, 1), withToken(db, 2)
		l := testenv.Must(old.load(ctx))
		testenv.Must(successor.load(ctx))
		l.Add(&ledger.Daemon{ID: "late"})
		if err := old.write(ctx, l.Seal(nil)); !errors.Is(err, store.ErrFenced) || !testenv.Must(successor.isEmpty(ctx)) {
			t.Fatalf("the write gave %v", err)
		}
	})
}

func TestADamagedRowIsReported(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		ctx, db := t.Context(), storetest.Open(t, at)
		testenv.Check(t, db.Change(ctx, func(tx *store.Tx) error {
			_, err := tx.Exec(`INSERT INTO daemon_log (id, data) VALUES ($1, $2)`, partsPerBatch, []byte("scribble"))
			return err
		}))
		if _, err := withToken(db, 1).load(ctx); err == nil || !strings.Contains(err.Error(), "restore a backup") {
			t.Fatalf("got %v", err)
		}
	})
}
