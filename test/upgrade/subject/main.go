// Subject has one of everything that a reload must not disturb.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"sync"

	"github.com/coder/websocket"

	"github.com/weft/weft/server/app"
)

var (
	visits = app.NewSessionValue[int]("visits")
	gates  sync.Map // of chan struct{}, by name
)

func gate(name string) chan struct{} {
	channel, _ := gates.LoadOrStore(name, make(chan struct{}))
	return channel.(chan struct{})
}

func pass(name string) {
	fmt.Println("at gate", name)
	<-gate(name)
}

// tally counts in memory, so that a restart of it would show.
type tally struct {
	app.DaemonBase
	count int
}

func (t *tally) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	t.count++
	return c.Reply(m.With("count", fmt.Sprint(t.count)))
}

func main() {
	app.RegisterDaemon("tally", func() app.Daemon { return new(tally) })
	app.Register("echo", func(_ context.Context, input []byte) ([]byte, error) { return input, nil })
	app.Register("hold", func(_ context.Context, name []byte) ([]byte, error) {
		pass(string(name))
		return name, nil
	})
	http.HandleFunc("/open", func(_ http.ResponseWriter, r *http.Request) { close(gate(r.URL.RawQuery)) })
	http.HandleFunc("/narrow", func(_ http.ResponseWriter, r *http.Request) { pass(r.URL.RawQuery) })
	http.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the client checks what comes back
		fmt.Fprintf(w, "%s", body)
	})
	http.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush() // the client waits for the head
		select {
		case <-gate(r.URL.RawQuery):
			fmt.Fprint(w, "the end")
		case <-r.Context().Done():
		}
	})
	http.HandleFunc("/ws", func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			stream := websocket.NetConn(r.Context(), conn, websocket.MessageText)
			_, _ = io.Copy(stream, stream) // until the client leaves
		}
	})
	http.Handle("/visit", app.Sessions(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var count int
		err := visits.Update(r.Context(), func(stored *int) error { *stored++; count = *stored; return nil })
		fmt.Fprint(w, count, err)
	}), app.SessionOptions{}))
	log.Fatal(app.ListenAndServe("127.0.0.1:0", nil))
}
