package store_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

func TestAnOlderTokenIsFenced(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s := open(t, at)
		write := func(name string, token uint64) error {
			return s.Fenced(t.Context(), store.Fence{Name: name, Token: token}, func(tx *store.Tx) error { return tx.SetConstant(name, fmt.Sprint(token)) })
		}
		check(t, errors.Join(write("a", 5), write("a", 5), write("a", 1<<40), write("b", 1)))
		if err := write("a", 5); !errors.Is(err, store.ErrFenced) {
			t.Error(err)
		}
		expectValue(t, s, "a", fmt.Sprint(1<<40))
		check(t, s.Change(t.Context(), func(tx *store.Tx) error {
			if err := tx.Fence(store.Fence{Name: "a", Token: 6}); !errors.Is(err, store.ErrFenced) {
				t.Error(err)
			}
			return tx.DropFence("a")
		}))
		check(t, write("a", 1))
	})
}

func TestAChangeThatFailsStoresNothing(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s, own := open(t, at), errors.New("the caller's own")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for _, failure := range []struct {
			reason string
			work   func(*store.Tx) error
		}{
			{own.Error(), func(*store.Tx) error { return own }},
			{"cannot write to the system database", func(tx *store.Tx) error {
				_, _ = tx.Exec(`INSERT INTO constants (name, value) VALUES ('a', 'twice')`)
				return nil
			}},
			{"panicked", func(*store.Tx) error { panic("panicked") }},
			{"canceled", func(*store.Tx) error { cancel(); return nil }},
		} {
			func() {
				defer func() {
					if reason := recover(); reason != nil && reason != failure.reason {
						panic(reason)
					}
				}()
				expectError(t, s.Change(ctx, func(tx *store.Tx) error {
					check(t, tx.SetConstant("a", "b"))
					return failure.work(tx)
				}), failure.reason)
			}()
			check(t, set(t, s, "next", failure.reason))
			expectValue(t, s, "a", "")
		}
	})
}

func TestChangesAreSerial(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s := open(t, at)
		var running sync.WaitGroup
		for range 10 {
			running.Go(func() {
				for range 10 {
					err := s.Change(t.Context(), func(tx *store.Tx) error {
						text, _ := tx.Constant("n")
						n, _ := strconv.Atoi(text)
						return tx.SetConstant("n", strconv.Itoa(n+1))
					})
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		running.Wait()
		expectValue(t, s, "n", "100")
	})
}

func TestReadsAndChangesDoNotWaitForEachOther(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s := open(t, at)
		check(t, set(t, s, "a", "before"))
		check(t, s.Read(t.Context(), func(snapshot *store.Tx) error {
			first := testenv.Must(snapshot.Constant("a"))
			check(t, s.Change(t.Context(), func(tx *store.Tx) error {
				check(t, tx.SetConstant("a", "after"))
				expectValue(t, s, "a", "before")
				return nil
			}))
			check(t, s.DeleteToken(t.Context(), "none"))
			expectValue(t, s, "a", "after")
			if second := testenv.Must(snapshot.Constant("a")); first != "before" || second != first {
				t.Errorf("a snapshot saw %q and %q", first, second)
			}
			if err := snapshot.Row(`SELECT name FROM tokens`).Scan(&first); !errors.Is(err, sql.ErrNoRows) {
				t.Error(err)
			}
			expectError(t, snapshot.SetConstant("a", "c"), "cannot be changed")
			return nil
		}))
	})
}

func TestManyDifferentStatementsRun(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s := open(t, at)
		for round := range 3 {
			check(t, s.Change(t.Context(), func(tx *store.Tx) error {
				for i := round * 200; i < round*200+300; i++ {
					var got int
					if err := tx.Row(fmt.Sprint("SELECT ", i)).Scan(&got); err != nil || got != i {
						t.Fatal(i, got, err)
					}
				}
				return nil
			}))
		}
	})
}
