package interfacesuite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/site"
	"github.com/weft/weft/server/app"
)

const workerCommand = "serve-interfaces"

// The application's paths. Those that end in a slash take a number.
const (
	jobPath     = "/job"
	callPath    = "/call"
	headersPath = "/headers/"
	piecesPath  = "/pieces/"
	logPath     = "/log/"
	sessionPath = "/session/"
)

// The kinds of which a worker declares as many as the variable of that name says.
const (
	functionsKind   = "FUNCTIONS"
	queuesKind      = "QUEUES"
	queueRoutesKind = "QUEUE_ROUTES"
	schedulesKind   = "SCHEDULES"
	cachesKind      = "CACHES"
)

func declared(kind, prefix string) []string {
	count, _ := strconv.Atoi(os.Getenv(kind)) // none if it is not set
	return numbered(prefix, count)
}

func declare() {
	for _, name := range append(declared(functionsKind, "orders.step"), site.EchoFunction) {
		app.Register(name, site.Echo)
	}
	for _, name := range declared(queuesKind, "queue") {
		app.RegisterQueue(app.Queue{Name: name, Parallel: 4, Routes: app.Priorities{"/" + name: app.Normal}})
	}
	routes := app.Priorities{}
	for _, route := range declared(queueRoutesKind, "/reports/") {
		routes[route] = app.Normal
	}
	if len(routes) > 0 {
		app.RegisterQueue(app.Queue{Name: "reports", Parallel: 4, Routes: routes})
	}
	for _, name := range declared(schedulesKind, "schedule") {
		app.Schedule(name, "@yearly", "UTC", func(context.Context, app.Tick) error { return nil })
	}
	for _, name := range declared(cachesKind, "cache") {
		app.NewCache[string](name, app.CacheOptions{Size: 1 << 20})
	}
	app.RegisterDaemon(daemonClass, func() app.Daemon { return new(mirror) })
	declareCaches()
}

func serve(_ *cobra.Command, args []string) error {
	declare()
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the caller checks the reply
		_, _ = w.Write(body)
	})
	mux.Handle(callPath, app.Expose(site.EchoFunction))
	mux.Handle(jobPath, failing(newJobRunner().run))
	mux.Handle(headersPath+"{count}", counting(func(w http.ResponseWriter, n int) { w.Header().Set("X-Field-"+strconv.Itoa(n), "some value") }))
	mux.Handle(piecesPath+"{count}", counting(func(w http.ResponseWriter, _ int) {
		_, _ = io.WriteString(w, piece) // the caller checks the reply
		_ = http.NewResponseController(w).Flush()
	}))
	mux.Handle(logPath+"{count}", counting(func(_ http.ResponseWriter, n int) { slog.Info("order placed", "order", n, "customer", text(20)) }))
	mux.Handle(sessionPath, app.Sessions(sessionSite(), app.SessionOptions{}))
	return rig.Profiled(args, func() error {
		if err := app.ListenAndServe("127.0.0.1:0", mux); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}

// counting does something as many times as the path says.
func counting(do func(w http.ResponseWriter, n int)) http.Handler {
	return failing(func(w http.ResponseWriter, r *http.Request) error {
		count, err := strconv.Atoi(r.PathValue("count"))
		for n := range count {
			do(w, n)
		}
		return err
	})
}

// failing is a handler whose error is its reply.
type failing func(http.ResponseWriter, *http.Request) error

func (f failing) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := f(w, r); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// jobRunner does the jobs of server/app, one at a time.
type jobRunner struct {
	mutex sync.Mutex
	jobs  map[string]func(int) step
	// The last job stays prepared, so that its further rounds cost only the job.
	row  string
	size int
	do   step
}

func newJobRunner() *jobRunner {
	runner := &jobRunner{jobs: map[string]func(int) step{}}
	for _, f := range features() {
		for _, o := range f.operations {
			for _, j := range o.jobs {
				runner.jobs[o.rowName(j)] = j.inside
			}
		}
	}
	return runner
}

// run answers with the time that the job took.
func (j *jobRunner) run(w http.ResponseWriter, r *http.Request) error {
	row := r.FormValue("row")
	size, sizeErr := strconv.Atoi(r.FormValue("size"))
	times, timesErr := strconv.Atoi(r.FormValue("times"))
	if j.jobs[row] == nil || sizeErr != nil || timesErr != nil {
		return fmt.Errorf("there is no job %q", r.URL.RawQuery)
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if row != j.row || size != j.size {
		j.row, j.size, j.do = row, size, j.jobs[row](size)
	}
	took, err := j.do.repeat(r.Context(), times)
	if err != nil {
		return err
	}
	return outcome(io.WriteString(w, took.String()))
}
