// Subject is the application of the monitor's tests. Its handlers end when the test says so.
package main

import (
	"context"
	"io"
	"log"
	"net/http"
	"strconv"
	"sync"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

// gates has a channel for each name, which /open/NAME closes.
var gates sync.Map

func gate(name string) chan struct{} {
	opened, _ := gates.LoadOrStore(name, make(chan struct{}))
	return opened.(chan struct{})
}

// wait says in the output that it has begun.
func wait(name string) {
	log.Println("waiting at", name)
	<-gate(name)
}

func main() {
	app.RegisterQueue(app.Queue{Name: "narrow", Parallel: 1, Routes: app.Priorities{"/narrow": app.Normal}})
	http.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/open/{gate}", func(_ http.ResponseWriter, r *http.Request) { close(gate(r.PathValue("gate"))) })
	http.HandleFunc("/wait/{gate}", func(_ http.ResponseWriter, r *http.Request) { wait(r.PathValue("gate")) })
	http.HandleFunc("/narrow/wait/{gate}", func(_ http.ResponseWriter, r *http.Request) { wait(r.PathValue("gate")) })
	http.HandleFunc("/lock/{key}", func(w http.ResponseWriter, r *http.Request) {
		if _, err := app.Lock(r.Context(), client.Exclusive("orders", r.PathValue("key"))); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	})
	http.HandleFunc("/upload", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	http.HandleFunc("/download/{bytes}", func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.PathValue("bytes"))
		_, _ = w.Write(make([]byte, size))
	})
	app.Register("wait", func(_ context.Context, name []byte) ([]byte, error) {
		wait(string(name))
		return nil, nil
	})
	log.Fatal(app.ListenAndServe("localhost:8080", nil))
}
