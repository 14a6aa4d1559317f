// Subject is the application of the queue tests. Its first argument is a directory in which
// a file opens the gate of that name, and its second what it calls itself.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft/weft/server/app"
)

var gates, name = os.Args[1], os.Args[2]

func isOpen(gate string) bool {
	_, err := os.Stat(filepath.Join(gates, gate))
	return err == nil
}

// work runs until its gate opens. The empty gate is always open.
func work(ctx context.Context, id, gate string) {
	fmt.Printf("began %s.\n", id)
	for !isOpen(gate) {
		if time.Sleep(2 * time.Millisecond); ctx.Err() != nil {
			fmt.Printf("cancelled %s.\n", id)
			return
		}
	}
}

var made atomic.Int32

func connect(context.Context) (int32, error) {
	if isOpen("no-connections") {
		return 0, errors.New("the ledger refuses connections")
	}
	if isOpen("silent-ledger") {
		select {}
	}
	if name == "cramped" { // leaves descriptors for one link at most
		open, _ := os.ReadDir("/proc/self/fd")
		limit := uint64(len(open) + 4)
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: limit})
	}
	number := made.Add(1)
	fmt.Printf("created %d.\n", number)
	return number, nil
}

func main() {
	reports := app.RegisterSlots(app.Queue{
		Name: "reports", Parallel: 1, Length: 3,
		Routes:    app.Priorities{"/reports": app.Normal, "/reports/urgent": app.High, "/reports/bulk": app.Low},
		Functions: app.Priorities{"report": app.Normal},
	}, connect, func(number int32) { fmt.Printf("removed %d.\n", number) })
	app.RegisterQueue(app.Queue{Name: "flaky", Parallel: 2, Timeout: time.Second, TripAfter: 2, Routes: app.Priorities{"/flaky": app.Normal}})

	app.Register("report", func(ctx context.Context, gate []byte) ([]byte, error) {
		number, err := reports.Get(ctx)
		work(ctx, "call", string(gate))
		return fmt.Appendf(nil, "%s slot %d", name, number), err
	})
	app.Register("only."+name, func(context.Context, []byte) ([]byte, error) { return []byte(name), nil })

	plain := func(w http.ResponseWriter, r *http.Request) {
		work(r.Context(), r.FormValue("id"), r.FormValue("gate"))
		takes, _ := time.ParseDuration(r.FormValue("takes"))
		time.Sleep(takes)
		fmt.Fprint(w, name)
	}
	http.HandleFunc("/", plain)
	http.HandleFunc("/reports/", func(w http.ResponseWriter, r *http.Request) {
		number, err := reports.Get(r.Context())
		plain(w, r)
		direct, callErr := app.Call(r.Context(), "report", nil)
		fmt.Fprintf(w, " slot %d, %s, %v", number, direct, errors.Join(err, callErr))
	})
	server := &http.Server{Addr: os.Getenv("ADDR")}
	if name == "strict" {
		server.MaxHeaderBytes, server.IdleTimeout = 1000, 300*time.Millisecond
	}
	if err := app.Serve(server); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}
