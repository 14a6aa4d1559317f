package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/big"
	"net/http"
	"strconv"
	_ "time/tzdata" // for hosts that have no zone database

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
)

// Try them with
//
//	id=$(weft daemon start counter)
//	weft daemon send $id add=5
//	weft daemon show $id
//	weft daemon show schedule/likes-report
func init() {
	app.RegisterDaemon("counter", func() app.Daemon { return counter{} })
	app.Schedule("likes-report", "0 6 * * *", "Europe/Berlin", reportLikes)
}

// counter adds each message's field "add" to its saved field "total", exactly once. It
// replies with the total, and publishes it if it was started with the parameter "topic".
type counter struct{ app.DaemonBase }

func (counter) OnStart(c *app.DaemonContext) error {
	c.Saved().Set("total", "0")
	return nil
}

func (counter) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	add, err := strconv.ParseInt(cmp.Or(m.Get("add"), "0"), 10, 64)
	if err != nil {
		return fmt.Errorf("add is %.40q; give a whole number of 64 bits", m.Get("add"))
	}
	total, ok := new(big.Int).SetString(c.Saved().Get("total"), 10)
	if !ok {
		return errors.New("the saved total is not a number")
	}
	c.Saved().Set("total", total.Add(total, big.NewInt(add)).String())
	if topic := c.Params().Get("topic"); topic != "" {
		text, _ := c.Saved().Marshal() // one plain field
		if err := app.Publish(c, topic, text); err != nil {
			return err
		}
	}
	return c.Reply(*c.Saved())
}

const likes = "likes" // the name of a counter, and its topic

// connectToLikes lets every open page add to the likes and see them rise.
func connectToLikes(r *http.Request) (app.BridgeRoute, error) {
	d, err := app.Daemons().Start(r.Context(), "counter", client.DaemonOptions{Name: likes, Params: pcp.Message{}.With("topic", likes)})
	if err != nil && !errors.Is(err, client.ErrDaemonExists) {
		log.Print("likes: ", err)
		return app.BridgeRoute{}, errors.New("the likes are not available")
	}
	return app.BridgeRoute{Daemon: d.ID(), Subscribe: likes}, nil
}

// asGuest is where a shop with accounts would check the login, and name the customer.
func asGuest(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(client.WithUser(r.Context(), "shop", "guest")))
	})
}

// reportLikes runs once each morning, however many workers and hosts the shop has.
func reportLikes(ctx context.Context, tick app.Tick) error {
	reply, err := app.Daemons().Daemon("counter/"+likes).Ask(ctx, pcp.Message{})
	if err != nil && !errors.Is(err, client.ErrDaemonUnknown) {
		return err
	}
	log.Printf("%s: the shop has %s likes", tick.Time.Format("2 January"), cmp.Or(reply.Get("total"), "no"))
	return nil
}
