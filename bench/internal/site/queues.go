package site

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server/app"
)

// The paths of the queues. All answer with Greeting.
const (
	// WorkPath and UrgentPath take WorkTime, and share Slots.
	WorkPath   = "/work"
	UrgentPath = "/urgent"
	// TightPath is SmallPath in a queue of only Slots.
	TightPath = "/tight"
)

// What limits WorkPath.
const (
	Slots    = 32
	WorkTime = 20 * time.Millisecond
	// ShortWait is how long a peer that sheds lets a request wait.
	ShortWait = 100 * time.Millisecond
)

// The subcommands that serve the site with Slots.
const (
	// QueuesCommand is WorkerCommand with declared queues.
	QueuesCommand = "serve-weft-queues"
	// SlotsCommand is PlainCommand with a semaphore, for which a request waits until its client leaves.
	SlotsCommand = "serve-net-http-slots"
	// SheddingCommand is SlotsCommand with a 503 after ShortWait.
	SheddingCommand = "serve-net-http-shedding"
)

// QueueCommands returns those subcommands.
func QueueCommands() []*cobra.Command {
	return []*cobra.Command{
		{Use: QueuesCommand, Args: cobra.MaximumNArgs(1), PreRun: declareQueues, RunE: serveWeft},
		slotsCommand(SlotsCommand, time.Hour),
		slotsCommand(SheddingCommand, ShortWait),
	}
}

// declareQueues adds queues that get no request, so that the ICM has routes to choose from.
func declareQueues(*cobra.Command, []string) {
	app.RegisterQueue(app.Queue{Name: "work", Parallel: Slots, Routes: app.Priorities{WorkPath: app.Normal, UrgentPath: app.High}})
	app.RegisterQueue(app.Queue{Name: "tight", Parallel: Slots, Routes: app.Priorities{TightPath: app.Normal}})
	app.RegisterQueue(app.Queue{Name: "pages", Parallel: 1024, Routes: app.Priorities{SmallPath: app.Normal}})
	for _, name := range []string{"reports", "search", "checkout", "exports"} {
		app.RegisterQueue(app.Queue{Name: name, Parallel: 8, Routes: app.Priorities{
			"/" + name: app.Normal, "/" + name + "/bulk": app.Low, "admin.example/" + name: app.High,
		}})
	}
}

func slotsCommand(name string, wait time.Duration) *cobra.Command {
	return &cobra.Command{Use: name, Args: cobra.MinimumNArgs(1), RunE: func(_ *cobra.Command, addresses []string) error {
		slots := make(chan struct{}, Slots)
		return servePlain(addresses, func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), wait)
			defer cancel()
			select {
			case slots <- struct{}{}:
				handle(w, r)
				<-slots
			case <-ctx.Done():
				http.Error(w, "no slot is free", http.StatusServiceUnavailable)
			}
		})
	}}
}

// work stands for a query that keeps its connection to the end, even if the client has left.
func work(w http.ResponseWriter) {
	time.Sleep(WorkTime)
	_, _ = io.WriteString(w, Greeting)
}
