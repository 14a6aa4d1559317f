package main

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

// One shopper at a time edits an order. The lock is the session's, so it lasts from
//
//	POST /orders/1/edit
//
// on whichever workers, until POST /orders/1 saves, DELETE /orders/1/edit gives up, or the session ends.

func editingOf(o order) client.Request { return client.Exclusive("orders", strconv.Itoa(o.ID)) }

// claim refuses the request unless its session has, or now gets, the order's lock.
func (s *store) claim(w http.ResponseWriter, r *http.Request) (found order, ok bool) {
	if found, ok = s.requested(w, r); !ok {
		return found, false
	}
	_, err := app.SessionLock(r.Context(), editingOf(found), "")
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Holder != nil {
		http.Error(w, "this order is being edited by "+refusal.Holder.Label, http.StatusConflict)
		return found, false
	}
	return found, !sessionFailed(w, err)
}

func (s *store) beginEditing(w http.ResponseWriter, r *http.Request) {
	if _, ok := s.claim(w, r); ok {
		s.handleShow(w, r) // as it is now that nobody else can change it
	}
}

func (s *store) saveEditing(w http.ResponseWriter, r *http.Request) {
	productID, ok := formText(w, r, "product")
	if !ok {
		return
	} else if !inCatalogue(productID) {
		http.Error(w, errNoSuchProduct.Error(), http.StatusUnprocessableEntity)
		return
	}
	edited, ok := s.claim(w, r)
	if edited.Product = productID; !ok {
		return
	}
	if err := s.book.replace(edited); err != nil {
		http.Error(w, "the order cannot be saved", http.StatusInsufficientStorage)
	} else if !sessionFailed(w, app.SessionUnlock(r.Context(), editingOf(edited))) {
		writeJSON(w, http.StatusOK, edited)
	}
}

func (s *store) abandonEditing(w http.ResponseWriter, r *http.Request) {
	if found, ok := s.requested(w, r); ok && !sessionFailed(w, app.SessionUnlock(r.Context(), editingOf(found))) {
		w.WriteHeader(http.StatusNoContent)
	}
}
