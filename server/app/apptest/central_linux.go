package apptest

import (
	"context"
	"io"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/credentials"
)

// startCentral returns the way to central services that end with the test.
func startCentral(tb testing.TB, log io.Writer) func(context.Context) (*client.Client, error) {
	tb.Helper()
	dir := tb.TempDir()
	services, err := central.Open(central.Options{
		Dir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		tb.Fatalf("apptest: central services did not start: %v", err)
	}
	tb.Cleanup(func() {
		if err := services.Close(); err != nil {
			tb.Errorf("apptest: central services failed: %v", err)
		}
	})
	return func(ctx context.Context) (*client.Client, error) {
		return client.Dial(ctx, services.Addr(), client.WithTokenFile(filepath.Join(dir, credentials.AdminFile)))
	}
}
