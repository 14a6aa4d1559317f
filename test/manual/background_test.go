package manual_test

import (
	"context"
	"net/http"
	"strconv"
	"testing"
	"time"
	_ "time/tzdata" // so that the zone is known on every host

	"github.com/coder/websocket"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
	"github.com/weft/weft/server/app/apptest"
)

type counter struct{ app.DaemonBase }

func (counter) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	add, err := strconv.Atoi(m.Get("add"))
	if err != nil {
		return err
	}
	total, _ := strconv.Atoi(c.Saved().Get("total"))
	c.Saved().Set("total", strconv.Itoa(total+add))
	return c.Reply(*c.Saved())
}

func sendInvoices(ctx context.Context, _ time.Time) error { return ctx.Err() }

func TestDaemons(t *testing.T) {
	shop := apptest.Start(t, func() http.Handler {
		app.RegisterDaemon("counter", func() app.Daemon { return new(counter) })
		app.Schedule("invoices", "30 2 * * MON-FRI", "Europe/Berlin", func(ctx context.Context, tick app.Tick) error {
			return sendInvoices(ctx, tick.Time)
		}, app.RunLimit(10*time.Minute))
		mux := http.NewServeMux()
		mux.Handle("GET /counters/{name}", requireLogin(app.Bridge(func(r *http.Request) (app.BridgeRoute, error) {
			name := r.PathValue("name")
			return app.BridgeRoute{Daemon: "counter/" + name, Ask: true, Subscribe: "counter." + name}, nil
		}, app.BridgeOptions{})))
		return mux
	})
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	testenv.Eventually(t, "the schedule's first tick to be set", func() bool {
		schedule, err := app.Daemons().Daemon("schedule/invoices").Show(ctx)
		return err == nil && schedule.Saved.Get("next") != ""
	})

	d, err := app.Daemons().Start(ctx, "counter", client.DaemonOptions{Name: "visits"})
	testenv.Check(t, err)
	_, err = d.Send(ctx, pcp.Message{}.With("add", "5"))
	testenv.Check(t, err)

	options := &websocket.DialOptions{Subprotocols: []string{"v10.pcp.sap.com"}}
	socket, _, err := websocket.Dial(ctx, shop.URL+"/counters/visits", options) //nolint:bodyclose // the socket owns it
	testenv.Check(t, err)
	defer socket.Close(websocket.StatusNormalClosure, "")
	testenv.Check(t, socket.Write(ctx, websocket.MessageText, []byte("pcp-action:MESSAGE\npcp-body-type:text\nadd:2\n\n")))
	_, reply, err := socket.Read(ctx)
	testenv.Check(t, err)
	equal(t, testenv.Must(pcp.Parse(reply)).Get("total"), "7")
}

type Price struct{ Cents int }

var prices = app.NewCache[Price]("prices", app.CacheOptions{Size: 64 << 20, TTL: 5 * time.Minute})

func TestCache(t *testing.T) {
	ctx, id := t.Context(), "bolt"
	readPrice := func(ctx context.Context, id string) (Price, error) { return Price{Cents: len(id)}, ctx.Err() }
	price, err := prices.GetOrLoad(ctx, id, func(ctx context.Context) (Price, error) {
		return readPrice(ctx, id)
	})
	testenv.Check(t, err)
	cached, _ := prices.Get(id)
	equal(t, cached, price)

	err = prices.Invalidate(ctx, id)
	testenv.Check(t, err)
	_, found := prices.Get(id)
	equal(t, found, false)
}

func TestMessages(t *testing.T) {
	apptest.Start(t, func() http.Handler { return nil })
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	var reloaded string
	reload := func(product string) error {
		reloaded = product
		cancel()
		return ctx.Err()
	}
	reloadAll := func() error { return reload("all") }

	changes, err := app.Subscribe(ctx, "prices")
	testenv.Check(t, err)
	defer changes.Close()
	_, err = app.Send(ctx, client.ToTopic("prices"), []byte("bolt"))
	testenv.Check(t, err)
	err = changes.Each(ctx, func(m *client.Message) error {
		if m.Missed {
			return reloadAll()
		}
		return reload(string(m.Data))
	})
	equal(t, err, context.Canceled)
	equal(t, reloaded, "bolt")
}
