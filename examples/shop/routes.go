package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strconv"

	"github.com/weft/weft/server/app"
)

const maxFormSize = 64 << 10

//go:embed index.html
var indexSource string

var index = template.Must(template.New("index").Funcs(template.FuncMap{
	"price": func(cents int) string { return fmt.Sprintf("€%d.%02d", cents/100, cents%100) },
}).Parse(indexSource))

func routes(s *store) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		_ = index.Execute(w, catalogue) // fails only when the client has left
	})
	mux.HandleFunc("GET /products", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, catalogue) })
	mux.HandleFunc("POST /orders", s.handlePlace)
	mux.HandleFunc("GET /orders/{id}", s.handleShow)
	mux.HandleFunc("GET /export", s.handleExport)
	mux.HandleFunc("GET /events", s.handleEvents)
	mux.Handle("GET /likes", asGuest(app.Bridge(connectToLikes, app.BridgeOptions{MaxMessage: 1 << 10})))
	mux.Handle("POST /api/quote", app.Expose("shop.quote"))
	mux.HandleFunc("GET /stock", listStock)
	mux.HandleFunc("POST /stock/{id}", changeStock)
	return mux
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only when the client has left
}

func (s *store) handlePlace(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](r.ParseForm()); tooLarge {
		http.Error(w, "the form is too large", http.StatusRequestEntityTooLarge)
		return
	}
	switch placed, err := s.place(r.FormValue("product")); {
	case errors.Is(err, errNoSuchProduct):
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInsufficientStorage)
	default:
		w.Header().Set("Location", "/orders/"+strconv.Itoa(placed.ID))
		writeJSON(w, http.StatusCreated, placed)
	}
}

func (s *store) handleShow(w http.ResponseWriter, r *http.Request) {
	id, _ := strconv.Atoi(r.PathValue("id")) // 0 is no order
	if found, ok := s.find(id); ok {
		writeJSON(w, http.StatusOK, found)
	} else {
		http.NotFound(w, r)
	}
}

// handleEvents streams new orders as server-sent events.
func (s *store) handleEvents(w http.ResponseWriter, r *http.Request) {
	orders, cancel := s.subscribe()
	defer cancel()
	w.Header().Set("Content-Type", "text/event-stream")
	for r.Method != http.MethodHead && http.NewResponseController(w).Flush() == nil {
		select {
		case <-r.Context().Done():
			return
		case placed, open := <-orders:
			if !open {
				return
			}
			event, _ := json.Marshal(placed) // plain data
			fmt.Fprintf(w, "data: %s\n\n", event)
		}
	}
}
