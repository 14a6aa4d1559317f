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
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		_ = index.Execute(w, offers(r.Context())) // fails only when the client has left
	})
	mux.HandleFunc("GET /products", func(w http.ResponseWriter, r *http.Request) { writeJSON(w, http.StatusOK, offers(r.Context())) })
	mux.HandleFunc("POST /orders", s.handlePlace)
	mux.HandleFunc("GET /orders/{id}", s.handleShow)
	mux.HandleFunc("POST /orders/{id}", s.saveEditing)
	mux.HandleFunc("POST /orders/{id}/edit", s.beginEditing)
	mux.HandleFunc("DELETE /orders/{id}/edit", s.abandonEditing)
	mux.HandleFunc("GET /cart", showCart)
	mux.HandleFunc("POST /cart", addToCart)
	mux.HandleFunc("POST /login", logIn)
	mux.HandleFunc("POST /logout", logOut)
	mux.HandleFunc("GET /export", s.handleExport)
	mux.HandleFunc("GET /events", s.handleEvents)
	mux.Handle("GET /likes", asGuest(app.Bridge(connectToLikes, app.BridgeOptions{MaxMessage: 1 << 10})))
	mux.Handle("POST /api/quote", app.Expose("shop.quote"))
	mux.HandleFunc("GET /stock", listStock)
	mux.HandleFunc("POST /stock/{id}", changeStock)
	return app.Sessions(mux, app.SessionOptions{})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only when the client has left
}

func (s *store) handlePlace(w http.ResponseWriter, r *http.Request) {
	productID, ok := formText(w, r, "product")
	if !ok {
		return
	}
	switch placed, err := s.place(productID); {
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
	if found, ok := s.requested(w, r); ok {
		writeJSON(w, http.StatusOK, found)
	}
}

// requested refuses the request unless its path names an order.
func (s *store) requested(w http.ResponseWriter, r *http.Request) (found order, ok bool) {
	id, _ := strconv.Atoi(r.PathValue("id")) // 0 is no order
	if found, ok = s.book.find(id); !ok {
		http.NotFound(w, r)
	}
	return found, ok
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
