package store_test

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/server/internal/store"
)

type slowSink struct{}

func (slowSink) Table(store.Table) error { return nil }
func (slowSink) Row([]any) error         { time.Sleep(time.Millisecond); return nil }

// BenchmarkSmallChange asks how long a small durable change takes in SQLite, alone and beside large writes and backups.
func BenchmarkSmallChange(b *testing.B) {
	part := make([]byte, 1<<20)
	rand.Read(part)
	var parts int
	upload := func(ctx context.Context, s *store.Store) error {
		return s.Change(ctx, func(tx *store.Tx) error {
			parts++
			_, err := tx.Exec(`REPLACE INTO members (name, record) VALUES ($1, $2)`, parts%100, part)
			return err
		})
	}
	backUp := func(ctx context.Context, s *store.Store) error {
		return s.Dump(ctx, func(store.Origin) (store.Sink, error) { return slowSink{}, nil })
	}
	for name, beside := range map[string][]func(context.Context, *store.Store) error{"alone": nil, "backup": {backUp}, "upload": {upload}, "both": {upload, backUp}} {
		b.Run(name, func(b *testing.B) {
			s := open(b, store.Location{Dir: b.TempDir()})
			for range 100 {
				check(b, upload(b.Context(), s))
			}
			ctx, stop := context.WithCancel(b.Context())
			var running sync.WaitGroup
			for _, work := range beside {
				running.Go(func() {
					for work(ctx, s) == nil {
						continue
					}
				})
			}
			var took []time.Duration
			for b.Loop() {
				started := time.Now()
				check(b, s.Fenced(ctx, store.Fence{Name: "a", Token: uint64(len(took))}, func(tx *store.Tx) error { return tx.SetConstant("a", rand.Text()) }))
				took = append(took, time.Since(started))
			}
			stop()
			running.Wait()
			slices.Sort(took)
			b.ReportMetric(float64(took[len(took)*99/100].Microseconds()), "p99-µs")
		})
	}
}
