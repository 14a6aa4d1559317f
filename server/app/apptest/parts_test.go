//go:build linux

package apptest_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
	"github.com/weft/weft/server/app/apptest"
)

type herald struct {
	app.DaemonBase
	heard chan<- string
}

func (h herald) OnStart(c *app.DaemonContext) error {
	h.heard <- c.Name() + " started"
	return nil
}

func (h herald) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	g, err := app.Find[greeter](c)
	if err == nil {
		h.heard <- g.Greet() + m.Get("to")
	}
	return err
}

func TestDaemonsBeginAfreshInEachTest(t *testing.T) {
	for name, autostart := range map[string]app.DaemonOption{
		"town":                                app.Autostart("town", pcp.Message{}),
		"town@" + testenv.Must(os.Hostname()): app.AutostartPerInstance("town", pcp.Message{}),
	} {
		t.Run(name, func(t *testing.T) {
			heard := make(chan string, 2)
			apptest.Start(t, func() http.Handler {
				app.RegisterDaemon("herald", func() app.Daemon { return herald{heard: heard} }, autostart)
				return nil
			}, apptest.Fake[greeter](text("hear, ")))
			expectHeard := func(want string) {
				select {
				case got := <-heard:
					if got != want {
						t.Errorf("got %q, want %q", got, want)
					}
				case <-time.After(testenv.Patience):
					t.Fatalf("%q did not come", want)
				}
			}
			expectHeard(name + " started")
			_, err := app.Daemons().Daemon("herald/"+name).Send(t.Context(), pcp.Message{}.With("to", "all"))
			must(t, err)
			expectHeard("hear, all")
		})
	}
}

func TestQueuesBeginAfreshInEachTest(t *testing.T) {
	for round := range 2 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			server := apptest.Start(t, func() http.Handler {
				app.RegisterQueue(app.Queue{Name: "reports", Parallel: 1, Timeout: time.Millisecond, Routes: app.Priorities{"/reports": app.Normal}})
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					<-r.Context().Done()
					fmt.Fprint(w, context.Cause(r.Context()))
				})
			})
			expectPage(t, server.URL+"/reports", "the request ran for longer than the timeout of its queue")
		})
	}
}
