package manual_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/app"
	"github.com/weft/weft/server/app/apptest"
)

// TestRequests runs the examples that handlers are made of, in one application.
func TestRequests(t *testing.T) {
	shop := apptest.Start(t, func() http.Handler {
		mux := http.NewServeMux()
		declareQueues(mux)
		declareFunctions(mux)
		app.Metrics(promhttp.Handler())
		mux.HandleFunc("POST /orders/{id}/ship", ship)
		mux.HandleFunc("POST /orders/{id}/edit", edit)
		mux.HandleFunc("POST /cart", add)
		handler := app.Sessions(mux, app.SessionOptions{})
		return handler
	})
	ann, bob := browser(), browser()
	for _, c := range []struct {
		who              *http.Client
		path, body, want string
	}{
		{ann, "/ledger", "", "entry 1"},
		{ann, "/api/quote", `{"Products": ["bolt", "nut"]}`, `{"Cents":30}`},
		{ann, "/orders/42/ship", "", "shipped"},
		{ann, "/cart?item=bolt", "", "[bolt]"},
		{ann, "/cart?item=nut", "", "[bolt nut]"},
		{ann, "/orders/42/edit?user=ann", "", ""},
		{bob, "/orders/42/edit?user=bob", "", "409 this order is being edited by ann\n"},
	} {
		equal(t, systemtest.Post(c.who, shop.URL+c.path, strings.NewReader(c.body)).Text(), c.want)
	}
	equal(t, string(testenv.Must(app.Call(t.Context(), "shop.echo", []byte("hello")))), "hello")
}

func browser() *http.Client {
	return &http.Client{Jar: testenv.Must(cookiejar.New(nil)), Transport: systemtest.Web.Transport}
}

type Ledger struct{ entries int }

func dialLedger(ctx context.Context) (*Ledger, error) { return new(Ledger), ctx.Err() }

func (l *Ledger) Close() { l.entries = 0 }

func declareQueues(mux *http.ServeMux) {
	app.RegisterQueue(app.Queue{
		Name: "reports", Parallel: 4, Length: 100, Wait: 5 * time.Second,
		Routes:    app.Priorities{"/reports": app.Normal, "/reports/yearly": app.Low},
		Functions: app.Priorities{"shop.report": app.Normal},
		Callers:   app.Priorities{"batch": app.Low},
	})
	app.RegisterQueue(app.Queue{Routes: app.Priorities{"/checkout": app.High}})
	app.Register("shop.report", printJob)

	ledgers := app.RegisterSlots(
		app.Queue{Name: "ledger", Parallel: 8, Routes: app.Priorities{"/ledger": app.Normal}},
		dialLedger,
		func(l *Ledger) { l.Close() },
	)
	mux.HandleFunc("/ledger", func(w http.ResponseWriter, r *http.Request) {
		ledger, err := ledgers.Get(r.Context())
		if !failed(w, err) {
			ledger.entries++
			fmt.Fprint(w, "entry ", ledger.entries)
		}
	})
}

func requireLogin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(client.WithUser(r.Context(), "", "ann")))
	})
}

func declareFunctions(mux *http.ServeMux) {
	app.Register("shop.echo", func(_ context.Context, input []byte) ([]byte, error) { return input, nil })
	app.Register("shop.quote", client.JSON(func(_ context.Context, b Basket) (Quote, error) {
		return Quote{Cents: 15 * len(b.Products)}, nil
	}))
	mux.Handle("POST /api/quote", requireLogin(app.Expose("shop.quote")))
}

func update(ctx context.Context, token uint64) error {
	if token == 0 {
		return errors.New("the lock has no token")
	}
	return ctx.Err()
}

func ship(w http.ResponseWriter, r *http.Request) {
	l, err := app.Lock(r.Context(), client.Exclusive("orders", r.PathValue("id")))
	if err != nil {
		http.Error(w, "try again later", http.StatusServiceUnavailable)
		return
	}
	err = update(l.Context(), l.Token())
	if !failed(w, err) {
		fmt.Fprint(w, "shipped")
	}
}

var cart = app.NewSessionValue[[]string]("cart")

func add(w http.ResponseWriter, r *http.Request) {
	err := cart.Update(r.Context(), func(items *[]string) error {
		*items = append(*items, r.FormValue("item"))
		return nil
	})
	if !failed(w, err) {
		fmt.Fprint(w, testenv.Must(cart.Get(r.Context())))
	}
}

func edit(w http.ResponseWriter, r *http.Request) {
	ctx, id := r.Context(), r.PathValue("id")
	if failed(w, app.Login(ctx, r.FormValue("user"))) {
		return
	}
	_, err := app.SessionLock(ctx, client.Exclusive("orders", id), "")
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Holder != nil {
		http.Error(w, "this order is being edited by "+refusal.Holder.Label, http.StatusConflict)
		return
	}
	failed(w, err)
}

func TestTrace(t *testing.T) {
	const id = "0123456789abcdef0123456789abcdef"
	ctx, parent, state := t.Context(), "00-"+id+"-0123456789abcdef-01", "vendor=1"
	request := &http.Request{Header: http.Header{}}
	ctx = client.WithTrace(ctx, client.ParseTrace(parent, state))
	slog.Info("order placed", "trace_id", app.TraceOf(ctx).ID())
	request.Header.Set("traceparent", app.TraceOf(ctx).Parent())
	equal(t, app.TraceOf(ctx).ID(), id)
	equal(t, request.Header.Get("traceparent"), parent)
}

func TestLogLevel(t *testing.T) {
	logger := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: app.LogLevel()}))
	equal(t, logger.Enabled(t.Context(), slog.LevelInfo), true)
	equal(t, logger.Enabled(t.Context(), slog.LevelDebug), false)
}
