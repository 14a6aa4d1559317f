package main

import (
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/weft/weft/server/app"
)

// Exports have a queue of their own, so that they never crowd out customers. Each of its
// slots keeps a compressor, whose tables take a megabyte. Try
//
//	curl --compressed http://127.0.0.1:8000/export
//	weft queue hold exports --at exit
var compressors = app.RegisterSlots(
	app.Queue{Name: "exports", Parallel: 2, Length: 20, Wait: 10 * time.Second, Timeout: time.Minute, Routes: app.Priorities{"/export": app.Normal}},
	func(context.Context) (*gzip.Writer, error) { return gzip.NewWriterLevel(nil, gzip.BestCompression) },
	nil,
)

// When all else has to wait, orders go first.
func init() { app.RegisterQueue(app.Queue{Routes: app.Priorities{"/orders": app.High}}) }

func (s *store) handleExport(w http.ResponseWriter, r *http.Request) {
	compressor, err := compressors.Get(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/csv")
	w.Header().Set("Content-Encoding", "gzip")
	compressor.Reset(w)
	defer compressor.Close()
	fmt.Fprintln(compressor, "order,product")
	for id := range s.book.count() {
		if placed, ok := s.book.find(id + 1); ok {
			fmt.Fprintf(compressor, "%d,%s\n", placed.ID, placed.Product)
		}
	}
}
