package main

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
	"github.com/weft/weft/server/app/apptest"
)

func TestCounterAdds(t *testing.T) {
	apptest.Start(t, func() http.Handler { return nil })
	d, err := app.Daemons().Start(t.Context(), "counter", client.DaemonOptions{})
	testenv.Check(t, err)
	for _, step := range [][2]string{{"", "0"}, {"5", "5"}, {"five", ""}, {"-2", "3"}, {"9223372036854775807", "9223372036854775810"}} {
		reply, err := d.Ask(t.Context(), pcp.Message{}.With("add", step[0]))
		if reply.Get("total") != step[1] || errors.Is(err, client.ErrDaemonFailed) != (step[1] == "") {
			t.Errorf("add=%s: %+v, %v", step[0], reply, err)
		}
	}
}

func TestLikesReachEveryPageAndTheReport(t *testing.T) {
	shop := apptest.Start(t, func() http.Handler { return routes(newStore(emptyBook(t))) })
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	testenv.Check(t, reportLikes(ctx, app.Tick{})) // before there is a counter
	var pages [2]*websocket.Conn
	for i := range pages {
		page, _, err := websocket.Dial(ctx, shop.URL+"/likes", &websocket.DialOptions{Subprotocols: []string{pcp.Subprotocol}}) //nolint:bodyclose // Dial closes it
		testenv.Check(t, err)
		defer func() { _ = page.CloseNow() }()
		pages[i] = page
	}
	testenv.Check(t, pages[0].Write(ctx, websocket.MessageText, []byte("pcp-action:MESSAGE\npcp-body-type:text\nadd:1\n\n")))
	for _, page := range pages {
		if _, text, err := page.Read(ctx); string(text) != "pcp-action:MESSAGE\npcp-body-type:text\ntotal:1\n\n" {
			t.Errorf("a page got %q, %v", text, err)
		}
	}
	testenv.Check(t, reportLikes(ctx, app.Tick{}))
	testenv.Eventually(t, "the report has a timer", func() bool {
		details, _ := app.Daemons().Daemon("schedule/likes-report").Show(ctx)
		return len(details.Timers) == 1
	})
}
