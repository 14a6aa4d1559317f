// Subject is an application with components. Files in its working directory make them fail.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	_ "modernc.org/sqlite"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

var (
	addr     = flag.String("addr", "", "where to serve HTTP when started alone; without it, the program has no handler")
	grpcAddr = flag.String("grpc", "", "where to serve gRPC")
	label    = flag.String("label", "", "tells releases apart")
	database = flag.Bool("database", false, "use the data source \"main\"")
)

type (
	core   any
	search any
	pages  any
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	provide[pages]("pages", false, app.Need[search]())
	provide[search]("search", false, app.Need[core]())
	provide[core]("core", true)
	app.ReadyWhen("the cache", func(context.Context) error { return fault("unready") })
	if *grpcAddr != "" {
		serveGRPC()
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		_, err := app.Find[pages](r.Context())
		reply(w, err)
	})
	mux.HandleFunc("/ready", func(w http.ResponseWriter, _ *http.Request) { reply(w, fault("unready-path")) })
	mux.HandleFunc("/slow", func(w http.ResponseWriter, r *http.Request) {
		log.Print("request begun")
		awaitFile(r.Context(), "finish")
		_, err := app.Find[pages](r.Context())
		log.Print("request ended")
		reply(w, err)
	})
	if *database {
		useDatabase(mux)
	}
	app.OnDrain(func(context.Context) { log.Print("draining") })
	var err error
	if *addr == "" {
		err = app.Run()
	} else if err = app.ListenAndServe(*addr, mux); errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	if err != nil {
		log.Fatal(err)
	}
	log.Print("main returns")
}

func reply(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else {
		fmt.Fprint(w, "ok", *label)
	}
}

// fault returns the text of a file, if that is there.
func fault(file string) error {
	if text, err := os.ReadFile(file); err == nil {
		return errors.New(string(text))
	}
	return nil
}

func awaitFile(ctx context.Context, file string) {
	for ctx.Err() == nil && fault(file) == nil {
		time.Sleep(5 * time.Millisecond)
	}
}

func provide[T any](name string, core bool, needs ...app.Dependency) {
	app.Provide(app.Service[T]{
		Name: name, Core: core, Needs: needs,
		Start: func(context.Context) (service T, _ error) {
			log.Print("start ", name)
			return service, fault(name + ".start")
		},
		Run: func(ctx context.Context, _ T) error {
			awaitFile(ctx, name+".run")
			defer os.Remove(name + ".run")
			return fault(name + ".run")
		},
		Stop: func(context.Context, T) error {
			log.Print("stop ", name)
			return nil
		},
	})
}

type checker struct {
	health.UnimplementedHealthServer
}

func (checker) Check(ctx context.Context, _ *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	time.Sleep(2 * time.Millisecond) // so that calls are open at every drain
	if _, err := app.Find[pages](ctx); err != nil {
		return nil, err
	}
	return new(health.HealthCheckResponse), grpc.SetHeader(ctx, metadata.Pairs("label", *label))
}

func serveGRPC() {
	l, err := app.Listen("grpc", *grpcAddr)
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	health.RegisterHealthServer(server, checker{})
	go func() {
		if err := server.Serve(l); err != nil {
			log.Fatal(err)
		}
	}()
	app.OnDrain(func(context.Context) { server.GracefulStop() })
}

func useDatabase(mux *http.ServeMux) {
	db := app.Database("main")
	app.OnRelease(func(ctx context.Context) error {
		log.Print("step ", *label)
		_, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS entries (text TEXT)")
		if err == nil {
			err = db.Transact(ctx, func(ctx context.Context, tx *app.Tx) error {
				_, err := tx.ExecContext(ctx, "INSERT INTO entries VALUES ($1)", "step "+*label)
				return errors.Join(err, fault("step.fails"))
			}, client.Exclusive("entries"))
		}
		if fault("step.waits") != nil {
			awaitFile(ctx, "finish")
		}
		return err
	})
	mux.HandleFunc("POST /entries/{text}", func(w http.ResponseWriter, r *http.Request) {
		reply(w, db.Transact(r.Context(), func(ctx context.Context, tx *app.Tx) error {
			log.Print("writing ", r.PathValue("text"))
			_, _ = io.Copy(io.Discard, r.Body) // the client decides how long the transaction lasts
			_, err := tx.ExecContext(ctx, "INSERT INTO entries VALUES ($1)", r.PathValue("text"))
			return err
		}, client.Exclusive("entries", "all")))
	})
}
