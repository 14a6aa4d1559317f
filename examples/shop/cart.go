package main

import (
	"errors"
	"fmt"
	"html/template"
	"log"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/server/app"
)

const maxTextLength = 200

// The cart is in the shopper's session, so it outlasts workers, instances and releases. Try
//
//	curl -b jar -c jar -d item=linen http://127.0.0.1:8000/cart
//	weft sessions
var cart = app.NewSessionValue[[]string]("cart")

var cartPage = template.Must(template.New("cart").Parse(`<!doctype html>
<meta name="color-scheme" content="light dark">
<title>Your cart</title>
<h1>Your cart</h1>
<ul>{{range .}}<li>{{.}}{{else}}<li>is empty{{end}}</ul>
<p><a href="/">Back to the shop</a>
`))

func addToCart(w http.ResponseWriter, r *http.Request) {
	item, ok := formText(w, r, "item")
	if !ok {
		return
	}
	var items []string
	err := cart.Update(r.Context(), func(stored *[]string) error {
		items = append(*stored, item)
		*stored = items
		return nil
	})
	if !sessionFailed(w, err) && !redirected(w, r, "/cart") {
		writeCart(w, items)
	}
}

func showCart(w http.ResponseWriter, r *http.Request) {
	items, err := cart.Get(r.Context())
	switch w.Header().Add("Vary", "Accept"); {
	case sessionFailed(w, err):
	case isBrowser(r):
		_ = cartPage.Execute(w, items) // fails only when the client has left
	default:
		writeCart(w, items)
	}
}

func writeCart(w http.ResponseWriter, items []string) {
	writeJSON(w, http.StatusOK, map[string][]string{"items": append([]string{}, items...)})
}

// logIn believes any name. A real shop would check a password first.
func logIn(w http.ResponseWriter, r *http.Request) {
	if user, ok := formText(w, r, "user"); ok && !sessionFailed(w, app.Login(r.Context(), user)) && !redirected(w, r, "/") {
		w.WriteHeader(http.StatusNoContent)
	}
}

func logOut(w http.ResponseWriter, r *http.Request) {
	if !sessionFailed(w, app.Logout(r.Context())) && !redirected(w, r, "/") {
		w.WriteHeader(http.StatusNoContent)
	}
}

// formText refuses the request unless a field has a short text.
func formText(w http.ResponseWriter, r *http.Request, field string) (text string, ok bool) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](r.ParseForm()); tooLarge {
		http.Error(w, "the form is too large", http.StatusRequestEntityTooLarge)
		return "", false
	}
	text = r.FormValue(field)
	if ok = text != "" && len(text) <= maxTextLength && utf8.ValidString(text) && !strings.ContainsRune(text, 0); !ok {
		http.Error(w, fmt.Sprintf("give %s as a text of up to %d bytes", field, maxTextLength), http.StatusUnprocessableEntity)
	}
	return text, ok
}

func isBrowser(r *http.Request) bool { return strings.Contains(r.Header.Get("Accept"), "text/html") }

// redirected sends a browser on after a form.
func redirected(w http.ResponseWriter, r *http.Request, to string) bool {
	if isBrowser(r) {
		http.Redirect(w, r, to, http.StatusSeeOther)
	}
	return isBrowser(r)
}

func sessionFailed(w http.ResponseWriter, err error) bool {
	switch {
	case err == nil:
	case errors.Is(err, app.ErrSessionTooLarge):
		http.Error(w, "the cart is full", http.StatusRequestEntityTooLarge)
	case errors.Is(err, app.ErrSessionEnded):
		http.Error(w, "you have just logged in or out; try again", http.StatusConflict)
	case errors.Is(err, app.ErrNoCentral):
		http.Error(w, "this needs locks; start the shop with weft up", http.StatusNotImplemented)
	default:
		log.Print("session: ", err)
		http.Error(w, "your session is not available; try again", http.StatusServiceUnavailable)
	}
	return err != nil
}
