package app

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/bridge"
	"github.com/weft/weft/server/internal/control"
)

// DefaultBridgeMessage is the most that a browser may send in one message, unless BridgeOptions allow more.
const DefaultBridgeMessage = 64 << 10

// BridgeRoute says what one WebSocket is connected to. Without Publish or Daemon the browser may only listen.
type BridgeRoute struct {
	Subscribe string // the topic whose messages the browser gets
	Publish   string // the topic that gets the browser's messages
	Daemon    string // in place of Publish: the address of the daemon that gets them
	Ask       bool   // the browser gets that daemon's reply to each
}

// BridgeOptions change a bridge. The zero value is safe.
type BridgeOptions struct {
	// Origins are those whose pages may connect, besides the request's own host, as in "https://shop.example.com".
	Origins []string
	// MaxMessage bounds a browser's message, as PCP. It can be up to 1 MiB.
	MaxMessage int
}

var (
	bridges     *bridge.Hub
	firstBridge sync.Once
)

// Bridge returns a handler that connects a browser's WebSocket, with the subprotocol pcp.Subprotocol, to what
// route chooses for the request. An error from route refuses it with 403 and the error's text.
//
// It checks no token: put it behind the application's own authentication, which may name the user with
// client.WithUser. Call it before ListenAndServe or Serve, so that a stopping worker says "going away".
// It panics if an option is malformed.
//
//	mux.Handle("GET /rooms/{room}", requireLogin(app.Bridge(func(r *http.Request) (app.BridgeRoute, error) {
//		topic := "room." + r.PathValue("room")
//		return app.BridgeRoute{Subscribe: topic, Publish: topic}, nil
//	}, app.BridgeOptions{})))
func Bridge(route func(*http.Request) (BridgeRoute, error), options BridgeOptions) http.Handler {
	if route == nil {
		panic("weft: the bridge's route is nil")
	}
	if options.MaxMessage < 0 || options.MaxMessage > protocol.MaxDaemonMessage {
		panic(fmt.Sprintf("weft: the bridge's MaxMessage is %d; choose up to %d", options.MaxMessage, protocol.MaxDaemonMessage))
	}
	for _, origin := range options.Origins {
		if u, err := url.Parse(origin); err != nil || origin != u.Scheme+"://"+u.Host || u.Host == "" || u.Host[0] == '*' {
			panic(fmt.Sprintf(`weft: %q is not an origin; write each in full and without a path, like "https://shop.example.com"`, origin))
		}
	}
	firstBridge.Do(func() {
		bridges = &bridge.Hub{Client: Client}
		addPart(part{drain: bridges.Drain, start: func(context.Context, control.Assignment) error {
			bridges.Open()
			return nil
		}})
	})
	return bridge.Handler{
		Hub: bridges, Origins: slices.Clone(options.Origins), MaxMessage: cmp.Or(options.MaxMessage, DefaultBridgeMessage),
		Route: func(r *http.Request) (bridge.Route, error) {
			chosen, err := route(r)
			return bridge.Route(chosen), err
		},
	}
}
