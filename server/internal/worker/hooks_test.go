//go:build linux

package worker

import (
	"net/http"
	"sync"
	"testing"
)

// This fails when a new Go has renamed the fields that MakeHooksRunOnce needs.
func TestHooksRunOnce(t *testing.T) {
	server, runs := new(http.Server), 0
	server.RegisterOnShutdown(func() { runs++ })
	MakeHooksRunOnce(server)
	hooks := privateField[[]func()](server, "onShutdown")
	if hooks == nil || privateField[sync.Mutex](server, "mu") == nil {
		t.Fatal("http.Server has changed")
	}
	(*hooks)[0]()
	if (*hooks)[0](); runs != 1 {
		t.Errorf("the hook ran %d times", runs)
	}
}
