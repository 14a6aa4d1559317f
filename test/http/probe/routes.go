package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/mccutchen/go-httpbin/v2/httpbin"

	"github.com/weft/weft/server/app"
	"github.com/weft/weft/test/http/pattern"
)

func routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/bin/", httpbin.New(httpbin.WithPrefix("/bin"), httpbin.WithMaxBodySize(8<<20)))
	mux.HandleFunc("/ws", echoWebSocket)
	mux.HandleFunc("/script", runScript)
	mux.HandleFunc("/notes", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, awaitNotes(r.FormValue("id"))) })
	mux.HandleFunc("/open", func(_ http.ResponseWriter, r *http.Request) { close(channelNamed(r.FormValue("gate"))) })
	mux.HandleFunc("/pid", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, os.Getpid()) })
	mux.HandleFunc("/peer", func(w http.ResponseWriter, r *http.Request) {
		tlv, _ := app.ProxyTLV(r, 0xe0)
		fmt.Fprintf(w, "%s > %v %s", r.RemoteAddr, r.Context().Value(http.LocalAddrContextKey), tlv)
	})
	mux.HandleFunc("/once", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the client checks what comes back
		fmt.Println("ran", r.URL.RawQuery)
		time.Sleep(10 * time.Millisecond) // so a load always has requests under way, and leaves the processor to others
		fmt.Fprintf(w, "%s", body)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, route := mux.Handler(r); route == "" || strings.HasPrefix(r.URL.Path, "/fields") {
			showFields(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

// showFields answers with everything that a handler can learn about its request.
func showFields(w http.ResponseWriter, r *http.Request) {
	announced := fmt.Sprint(r.Trailer)
	body, err := pattern.Sum(r.Body)
	_, hasServer := r.Context().Value(http.ServerContextKey).(*http.Server)
	_ = json.NewEncoder(w).Encode(map[string]string{ // fails only when the client has left
		"line":     fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Proto, r.ProtoMajor, r.ProtoMinor),
		"url":      fmt.Sprintf("%q", []string{r.URL.String(), r.URL.Scheme, r.URL.Host, r.URL.Path, r.URL.RawPath, r.URL.RawQuery}),
		"host":     r.Host,
		"header":   fmt.Sprintf("%q", r.Header),
		"framing":  fmt.Sprint(r.ContentLength, r.TransferEncoding, r.Close, r.Body == http.NoBody),
		"body":     fmt.Sprint(body, err),
		"trailers": fmt.Sprint(announced, " then ", r.Trailer),
		"context":  fmt.Sprint(r.Context().Value(baseKey{}), hasServer, r.TLS),
	})
}

func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"echo"}})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(8 << 20)
	for {
		kind, message, err := conn.Read(r.Context())
		if err != nil || conn.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}
