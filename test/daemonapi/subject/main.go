// Subject has a daemon class, bridges, and the schedules that its arguments give as NAME=EXPRESSION.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
)

// echo saves each message and replies with it, adding who sent it and how many it has had.
type echo struct{ app.DaemonBase }

func (echo) OnAccept(c *app.DaemonContext) error {
	if reason := c.Params().Get("reject"); reason != "" {
		return errors.New(reason)
	}
	return nil
}

func (echo) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	if reason := m.Get("fail"); reason != "" && c.Saved().Get("mended") == "" {
		return errors.New(reason)
	}
	if m.Get("block") != "" {
		<-c.Done()
	}
	*c.Saved() = m.With("from", c.Caller().Tenant+"/"+c.Caller().User).With("tally", c.Saved().Get("tally")+"|")
	return c.Reply(*c.Saved())
}

// run tells the topic named after its schedule of each run, and then does what the name says.
func run(name string) func(context.Context, app.Tick) error {
	return func(ctx context.Context, tick app.Tick) error {
		text, _ := pcp.Message{}.With("tick", tick.Time.Format(time.RFC3339)).With("pid", fmt.Sprint(os.Getpid())).Marshal()
		if _, err := app.Send(ctx, client.ToTopic(name), text); err != nil {
			return err
		}
		switch name {
		case "failing":
			return errors.New("no paper")
		case "panicking":
			panic("no ink")
		case "overrunning", "endless":
			<-ctx.Done()
		}
		return ctx.Err()
	}
}

func route(r *http.Request) (app.BridgeRoute, error) {
	query := r.URL.Query()
	if client.CallerOf(r.Context()).User == "" {
		return app.BridgeRoute{}, errors.New("log in first")
	}
	return app.BridgeRoute{Subscribe: query.Get("subscribe"), Publish: query.Get("publish"), Daemon: query.Get("daemon"), Ask: query.Has("ask")}, nil
}

func main() {
	app.RegisterDaemon("echo", func() app.Daemon { return echo{} })
	for _, schedule := range os.Args[1:] {
		name, expression, _ := strings.Cut(schedule, "=")
		options := map[string][]app.ScheduleOption{
			"overrunning": {app.RunLimit(1500 * time.Millisecond)},
			"impatient":   {app.SkipIfLate(time.Nanosecond)},
			"plain":       {app.SkipIfLate(time.Hour)},
		}
		app.Schedule(name, expression, "UTC", run(name), options[name]...)
	}
	bridge := app.Bridge(route, app.BridgeOptions{Origins: []string{"https://friend.example"}, MaxMessage: 1000})
	err := app.ListenAndServe("127.0.0.1:0", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		bridge.ServeHTTP(w, r.WithContext(client.WithUser(r.Context(), "acme", strings.TrimPrefix(r.URL.Path, "/"))))
	}))
	if !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}
