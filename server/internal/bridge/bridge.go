// Package bridge carries PCP messages between browsers' WebSockets and topics or daemons.
package bridge

import (
	"context"
	"errors"
	"log"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
)

// farewellTime is how long a drain waits for browsers to take their last messages.
const farewellTime = 2 * time.Second

// Route is app.BridgeRoute.
type Route struct {
	Subscribe, Publish, Daemon string
	Ask                        bool
}

func (r Route) check() error {
	switch {
	case r.Publish != "" && r.Daemon != "":
		return errors.New("it has both Publish and Daemon")
	case r.Ask && r.Daemon == "":
		return errors.New("it has Ask and no Daemon")
	case r == Route{}:
		return errors.New("it is empty")
	}
	return nil
}

// Handler is one mounted bridge.
type Handler struct {
	Hub        *Hub
	Route      func(*http.Request) (Route, error)
	Origins    []string
	MaxMessage int
}

// Hub is what a process's bridges share.
type Hub struct {
	Client func(context.Context) (*client.Client, error)

	mutex    sync.Mutex
	draining bool
	sockets  map[*socket]struct{}
	feeds    map[string]*feed
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// These come before Route, so that another site's page cannot make that act in the user's name.
	if !h.allowsOrigin(r) {
		http.Error(w, "the page's origin may not open this WebSocket", http.StatusForbidden)
		return
	}
	if !offersPCP(r) {
		http.Error(w, "open a WebSocket with the subprotocol "+pcp.Subprotocol, http.StatusBadRequest)
		return
	}
	route, err := h.Route(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	if err := route.check(); err != nil {
		log.Printf("weft: the bridge's route for %q is wrong: %v", r.URL.Path, err)
		http.Error(w, "the bridge is set up wrongly; the log has the details", http.StatusInternalServerError)
		return
	}
	s := newSocket(route)
	defer h.Hub.leave(s)
	if err := h.Hub.enter(r.Context(), s); err != nil {
		refuse(w, r, err)
		return
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{pcp.Subprotocol}, InsecureSkipVerify: true}) // the origin is checked above
	if err != nil {
		return // Accept has answered
	}
	conn.SetReadLimit(int64(h.MaxMessage))
	s.serve(context.WithoutCancel(r.Context()), conn)
}

// allowsOrigin allows a client that names none, since every browser does.
func (h Handler) allowsOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if page, err := url.Parse(origin); origin == "" || err == nil && page.Host != "" && strings.EqualFold(page.Host, r.Host) {
		return true
	}
	return slices.ContainsFunc(h.Origins, func(allowed string) bool { return strings.EqualFold(allowed, origin) })
}

func offersPCP(r *http.Request) bool {
	offered := strings.Split(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",")
	return slices.ContainsFunc(offered, func(name string) bool { return strings.TrimSpace(name) == pcp.Subprotocol })
}

var (
	errDraining    = errors.New("the server is going away; connect again")
	errNoSuchTopic = errors.New("there is no such topic")
)

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, client.ErrDaemonUnknown) || errors.Is(err, client.ErrDaemonBadInput) || errors.Is(err, errNoSuchTopic) {
		http.Error(w, "there is no such daemon or topic", http.StatusNotFound)
		return
	}
	if r.Context().Err() == nil && !errors.Is(err, errDraining) {
		log.Printf("weft: the bridge at %q is not available: %q", r.URL.Path, err)
	}
	w.Header().Set("Retry-After", "1")
	http.Error(w, "the bridge is not available; try again", http.StatusServiceUnavailable)
}

// enter returns once the socket is sure to get its topic's messages.
func (h *Hub) enter(ctx context.Context, s *socket) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, topic := range []string{s.Subscribe, s.Publish} {
		if topic != "" && protocol.CheckName("topic", topic) != nil {
			return errNoSuchTopic
		}
	}
	if s.client, err = h.Client(ctx); err != nil {
		return err
	}
	if s.Daemon != "" {
		if _, err := s.client.Daemons().Attach(ctx, s.Daemon); err != nil {
			return err
		}
	}
	if err := h.add(s); err != nil || s.feed == nil {
		return err
	}
	select {
	case <-s.feed.opened:
		return s.feed.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *Hub) add(s *socket) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.draining {
		return errDraining
	}
	if h.sockets == nil {
		h.sockets, h.feeds = map[*socket]struct{}{}, map[string]*feed{}
	}
	if h.sockets[s] = struct{}{}; s.Subscribe != "" {
		if s.feed = h.feeds[s.Subscribe]; s.feed == nil || !s.feed.add(s.out) {
			s.feed = startFeed(s.client, s.Subscribe, s.out)
			h.feeds[s.Subscribe] = s.feed
		}
	}
	return nil
}

func (h *Hub) leave(s *socket) {
	defer close(s.left)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	delete(h.sockets, s)
	if s.feed != nil && s.feed.remove(s.out) && h.feeds[s.Subscribe] == s.feed {
		delete(h.feeds, s.Subscribe)
	}
}

// Open lets sockets in again after a Drain.
func (h *Hub) Open() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.draining = false
}

// Drain closes every socket with "going away", and refuses new ones.
func (h *Hub) Drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, farewellTime)
	defer cancel()
	h.mutex.Lock()
	h.draining = true
	sockets := slices.Collect(maps.Keys(h.sockets))
	h.mutex.Unlock()
	for _, s := range sockets {
		s.out.end(websocket.StatusGoingAway, errDraining.Error())
	}
	for _, s := range sockets {
		select {
		case <-s.left:
		case <-ctx.Done():
			s.cut()
		}
	}
}
