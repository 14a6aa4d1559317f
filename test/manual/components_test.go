package manual_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/app"
	"github.com/weft/weft/server/app/apptest"
)

type Catalogue map[string]int

func (c Catalogue) Of(product string) int { return c[product] }

func loadPrices(ctx context.Context, catalogue Catalogue) (Prices, error) {
	return catalogue, ctx.Err()
}

type Prices interface {
	Of(product string) (cents int)
}

func setup() http.Handler {
	app.Provide(app.Service[Catalogue]{
		Name:  "catalogue",
		Start: func(context.Context) (Catalogue, error) { return nil, errors.New("tests must fake it") },
	})
	app.Provide(app.Service[Prices]{
		Name:  "prices",
		Needs: []app.Dependency{app.Need[Catalogue]()},
		Start: func(ctx context.Context) (Prices, error) {
			catalogue, err := app.Find[Catalogue](ctx)
			if err != nil {
				return nil, err
			}
			return loadPrices(ctx, catalogue)
		},
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		prices, err := app.Find[Prices](r.Context())
		if !failed(w, err) {
			fmt.Fprint(w, prices.Of(r.FormValue("product")))
		}
	})
}

func failed(w http.ResponseWriter, err error) bool {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
	return err != nil
}

func TestPrice(t *testing.T) {
	shop := apptest.Start(t, setup, apptest.Fake(Catalogue{"bolt": 15}))
	url := shop.URL + "/price?product=bolt"
	equal(t, systemtest.Get(url).Text(), "15")
}

func migrate(ctx context.Context, orders *app.DataSource) error {
	_, err := orders.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS orders AS SELECT '42' AS id, false AS paid")
	return err
}

func TestTransaction(t *testing.T) {
	var orders *app.DataSource
	apptest.Start(t, func() http.Handler {
		orders = app.Database("orders")
		app.OnRelease(func(ctx context.Context) error { return migrate(ctx, orders) })
		app.ReadyWhen("the orders", func(ctx context.Context) error { return orders.PingContext(ctx) })
		return nil
	})
	ctx, id := t.Context(), "42"
	err := orders.Transact(ctx, func(ctx context.Context, tx *app.Tx) error {
		_, err := tx.ExecContext(ctx, "UPDATE orders SET paid = true WHERE id = $1", id)
		return err
	}, client.Exclusive("orders", id))
	testenv.Check(t, err)
	var paid bool
	testenv.Check(t, orders.QueryRowContext(ctx, "SELECT paid FROM orders").Scan(&paid))
	equal(t, paid, true)
}

// rpcServer has the methods of a gRPC server.
type rpcServer struct {
	http.Server
	stopped atomic.Bool
}

func (s *rpcServer) GracefulStop() { s.stopped.Store(s.Shutdown(context.Background()) == nil) }

func TestListener(t *testing.T) {
	server := new(rpcServer)
	server.Handler = http.NotFoundHandler()
	application := apptest.Start(t, func() http.Handler {
		l, err := app.Listen("grpc", ":9000")
		testenv.Check(t, err)
		go server.Serve(l) //nolint:errcheck // it ends with the drain
		app.OnDrain(func(context.Context) { server.GracefulStop() })
		return nil
	})
	equal(t, systemtest.Get("http://"+application.Addr("grpc")).Status, http.StatusNotFound)
	application.Stop()
	equal(t, server.stopped.Load(), true)
}
