// Package soaksite is the application that the soak deploys. It uses every feature, and keeps nothing that could grow.
package soaksite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

// The paths.
const (
	EchoPath      = "/echo"      // answers with the body
	StreamPath    = "/stream"    // flushes each line of the body by itself
	WebSocketPath = "/websocket" // echoes one message
	CountPath     = "/count"     // adds 1 to the session's counter, and answers with it
	LogoutPath    = "/logout"
	// CachePath answers with what is cached under the parameter key, which it first invalidates
	// if there is a parameter fresh. The body is what a miss loads.
	CachePath = "/cache"
)

// The functions and the topic, whose names follow the application's.
const (
	EchoFunction  = ".echo"
	TokenFunction = ".token" // takes a lock, and returns its fencing token
	EchoTopic     = ".requests"
)

// DaemonClass counts the messages that have a body, and replies with the field DaemonCount.
const (
	DaemonClass = "counter"
	DaemonCount = "count"
)

// sessionIdle lets abandoned sessions expire many times in a run, and outlasts a stall.
const sessionIdle = 2 * time.Minute

// Serve runs as the named application.
func Serve(name string) error {
	app.Register(name+EchoFunction, func(_ context.Context, input []byte) ([]byte, error) { return input, nil })
	app.Register(name+TokenFunction, token)
	app.RegisterDaemon(DaemonClass, func() app.Daemon { return counter{} })
	go answerRequests(name + EchoTopic)

	sessions := app.SessionOptions{IdleTimeout: sessionIdle}
	mux := http.NewServeMux()
	mux.Handle(EchoPath, answering(func(_ *http.Request, body []byte) ([]byte, error) { return body, nil }))
	mux.HandleFunc(StreamPath, stream)
	mux.HandleFunc(WebSocketPath, echoMessage)
	mux.Handle(CountPath, app.Sessions(answering(count), sessions))
	mux.Handle(LogoutPath, app.Sessions(answering(func(r *http.Request, _ []byte) ([]byte, error) { return nil, app.Logout(r.Context()) }), sessions))
	mux.Handle(CachePath, cached(app.NewCache[[]byte]("values", app.CacheOptions{Size: 1 << 20, TTL: time.Minute})))
	if err := app.ListenAndServe("127.0.0.1:0", mux); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// answering makes a handler of a function from body to body.
type answering func(r *http.Request, body []byte) ([]byte, error)

func (answer answering) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err == nil {
		body, err = answer(r, body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = w.Write(body) // the client checks the reply
}

func stream(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the client checks the reply
	w.Header().Set("Content-Type", "text/event-stream")
	for line := range strings.Lines(string(body)) {
		if _, err := io.WriteString(w, line); err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func echoMessage(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	ctx := context.WithoutCancel(r.Context()) // a drain waits for this one message
	if kind, message, err := conn.Read(ctx); err == nil {
		_ = conn.Write(ctx, kind, message) // the client checks the reply
	}
}

var visits = app.NewSessionValue[int]("visits")

func count(r *http.Request, _ []byte) (reply []byte, err error) {
	err = visits.Update(r.Context(), func(n *int) error {
		*n++
		reply = fmt.Append(nil, *n)
		return nil
	})
	return reply, err
}

func cached(cache *app.Cache[[]byte]) answering {
	return func(r *http.Request, body []byte) ([]byte, error) {
		query := r.URL.Query()
		if query.Has("fresh") {
			if err := cache.Invalidate(r.Context(), query.Get("key")); err != nil {
				return nil, err
			}
		}
		return cache.GetOrLoad(r.Context(), query.Get("key"), func(context.Context) ([]byte, error) { return body, nil })
	}
}

func token(ctx context.Context, key []byte) ([]byte, error) {
	grant, err := app.Lock(ctx, client.Exclusive("function", string(key)))
	if err != nil {
		return nil, err
	}
	return fmt.Append(nil, grant.Token()), nil
}

func answerRequests(topic string) {
	ctx := context.Background()
	for ; ; time.Sleep(100 * time.Millisecond) {
		if requests, err := app.Subscribe(ctx, topic); err == nil {
			// The one who asks reports what fails.
			_ = requests.Each(ctx, func(m *client.Message) error {
				if m.WantsReply() {
					_ = m.Reply(m.Data)
				}
				return nil
			})
			return
		}
	}
}

type counter struct{ app.DaemonBase }

func (counter) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	count, _ := strconv.Atoi(c.Saved().Get(DaemonCount)) // 0 at first
	if len(m.Body) > 0 {
		count++
	}
	c.Saved().Set(DaemonCount, strconv.Itoa(count))
	return c.Reply(*c.Saved())
}
