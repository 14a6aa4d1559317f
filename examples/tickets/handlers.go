package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/weft/weft/server/app"
)

var mine = app.NewSessionValue[[]string]("tickets")

func book(w http.ResponseWriter, r *http.Request) {
	ctx, show := r.Context(), r.PathValue("show")
	seat, err := strconv.Atoi(r.PathValue("seat"))
	if err != nil || seat < 1 {
		http.Error(w, "a seat is a number from 1", http.StatusBadRequest)
		return
	}
	if err := sell(ctx, show, seat); err != nil {
		fail(w, err)
		return
	}
	ticket := fmt.Sprintf("%s/%d", show, seat)
	remember := func(tickets *[]string) error {
		*tickets = append(*tickets, ticket)
		return nil
	}
	err = errors.Join(mine.Update(ctx, remember), sold.Invalidate(ctx, show), tellUsher(ctx, show))
	reply(w, ticket, err)
}

func showSeats(w http.ResponseWriter, r *http.Request) {
	seats, err := soldSeats(r.Context(), r.PathValue("show"))
	reply(w, seats, err)
}

func showMine(w http.ResponseWriter, r *http.Request) {
	tickets, err := mine.Get(r.Context())
	reply(w, tickets, err)
}

func reply[T any](w http.ResponseWriter, value T, err error) {
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has left
}

func fail(w http.ResponseWriter, err error) {
	if errors.Is(err, errTaken) {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	slog.Error("request failed", "error", err)
	http.Error(w, "something went wrong", http.StatusInternalServerError)
}
