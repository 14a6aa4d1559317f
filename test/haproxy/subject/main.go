// Subject is the application behind HAProxy. Its replies begin with $LABEL, which names the instance.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"github.com/coder/websocket"

	"github.com/weft/weft/server/app"
	"github.com/weft/weft/server/app/compress"
)

func main() {
	label := os.Getenv("LABEL")
	app.Register("label", func(context.Context, []byte) ([]byte, error) { return []byte(label), nil })
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the test misses it in the reply
		fmt.Fprintf(w, "%s %s %s", label, os.Args[1], body)
	})
	http.HandleFunc("/peer", func(w http.ResponseWriter, r *http.Request) {
		name, _ := app.ProxyTLV(r, 0x02)
		fmt.Fprintf(w, "%s %s %q %s %s %s", label, r.RemoteAddr, name, r.Header["X-Forwarded-For"], r.Header["X-Forwarded-Proto"], r.Header["Forwarded"])
	})
	http.HandleFunc("/login", func(w http.ResponseWriter, r *http.Request) {
		err := app.Login(r.Context(), "alice")
		fmt.Fprint(w, label, " ", err)
	})
	http.HandleFunc("/hold", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	http.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintln(w, "data: first")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	http.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "Count")
		fmt.Fprint(w, strings.Repeat("word ", 100_000))
		w.Header().Set("Count", "100000")
	})
	http.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
			defer conn.Close()
			_, _ = io.Copy(conn, conn) // until the client leaves
		}
	})
	// Each sign in the cookie's name means something to HAProxy.
	sessions := app.Sessions(http.DefaultServeMux, app.SessionOptions{Cookie: "s'#$HOME%"})
	log.Print(app.ListenAndServe(":8080", compress.Handler(sessions, compress.Options{})))
}
