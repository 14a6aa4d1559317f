// Subject has metrics of its own, passes traces on, and logs or spins on demand.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
)

var (
	cache    = app.NewCache[string]("words", app.CacheOptions{Size: 256 << 10})
	visits   = app.NewSessionValue[int]("visits")
	orders   = prometheus.NewCounterVec(prometheus.CounterOpts{Name: "subject_orders_total", Help: "Orders."}, []string{"app"})
	spinning atomic.Bool
	fault    atomic.Value // of the metrics
)

func traceText(ctx context.Context) []byte {
	trace := app.TraceOf(ctx)
	return []byte(trace.Parent() + "|" + trace.State())
}

// relay passes a message to the daemon that it names, and else tells the topic "seen" of its trace.
type relay struct{ app.DaemonBase }

func (relay) OnStart(c *app.DaemonContext) error { return c.Subscribe("for-" + c.Name()) }

func (relay) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	if next := m.Get("next"); next != "" {
		return c.Send(next, pcp.Message{})
	} else if m.Get("ping") != "" {
		return nil
	}
	return app.Publish(c, "seen", traceText(c))
}

// hops returns the trace as the request, a function, a program and a subscriber see it.
func hops(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	c := must(app.Client(ctx))
	pool := must(c.Pool(ctx, protocol.PublicGroup, client.PoolOptions{}))
	defer pool.Close()
	fmt.Fprintf(w, "%s\n%s\n%s\n%s\n%s\n", traceText(ctx), must(app.Call(ctx, "trace", nil)), must(pool.Call(ctx, "trace", nil)),
		must(c.Program("tracer").Call(ctx, "trace", nil)), must(app.Request(ctx, client.ToTopic("asked"), nil)))
	must(app.Daemons().Daemon("relay/first").Send(ctx, pcp.Message{}.With("next", "relay/second")))
	must(0, app.Publish(ctx, "for-second", nil))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

//go:noinline
func spin() {
	for spinning.Load() {
	}
}

func metrics(w http.ResponseWriter, r *http.Request) {
	switch fault.Load() {
	case "panic":
		panic("no metrics today")
	case "garbage":
		fmt.Fprintln(w, "<html>")
	default:
		promhttp.Handler().ServeHTTP(w, r)
	}
}

func main() {
	prometheus.MustRegister(orders, prometheus.NewGauge(prometheus.GaugeOpts{Name: "weft_icm_connections", Help: "An impostor."}))
	app.Register("trace", func(ctx context.Context, _ []byte) ([]byte, error) { return traceText(ctx), nil })
	app.RegisterDaemon("relay", func() app.Daemon { return relay{} }, app.Autostart("first", pcp.Message{}), app.Autostart("second", pcp.Message{}))
	http.HandleFunc("/hops", hops)
	http.Handle("/order", app.Sessions(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		orders.WithLabelValues("mine").Inc()
		cache.Get("missing")
		must(0, visits.Set(r.Context(), 1))
	}), app.SessionOptions{}))
	http.HandleFunc("/say", func(_ http.ResponseWriter, r *http.Request) {
		slog.Debug("whisper", "text", r.FormValue("text"))
		slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: app.LogLevel()})).Debug("own", "text", r.FormValue("text"))
		fmt.Println(r.FormValue("text"))
	})
	http.HandleFunc("/flood", func(_ http.ResponseWriter, r *http.Request) {
		fmt.Print(strings.Repeat(strings.Repeat("x", 999)+"\n", must(strconv.Atoi(r.FormValue("lines")))))
	})
	http.HandleFunc("/spin", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, os.Getpid())
		spinning.Store(r.FormValue("on") != "")
		go spin()
	})
	http.HandleFunc("/break", func(w http.ResponseWriter, r *http.Request) {
		if pid := r.FormValue("pid"); pid == "" || pid == strconv.Itoa(os.Getpid()) {
			fault.Store(r.FormValue("how"))
		}
		fmt.Fprint(w, os.Getpid())
	})
	if len(os.Args) > 1 {
		http.HandleFunc("GET /metrics", metrics)
	} else {
		app.Metrics(http.HandlerFunc(metrics))
	}
	if err := app.ListenAndServe("127.0.0.1:0", nil); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}
