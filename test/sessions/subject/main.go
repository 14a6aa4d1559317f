// Subject is an application that shows what its sessions do.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"

	"github.com/coder/websocket"

	"github.com/weft/weft/server/app"
)

var note = app.NewSessionValue[string]("note")

func main() {
	var options app.SessionOptions
	flag.DurationVar(&options.IdleTimeout, "idle", 0, "")
	flag.DurationVar(&options.Lifetime, "lifetime", 0, "")
	flag.Parse()

	mux := http.NewServeMux()
	handle := func(path string, serve func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Worker", strconv.Itoa(os.Getpid()))
			if err := serve(w, r); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	handle("/static", func(http.ResponseWriter, *http.Request) error { return nil })
	handle("/get", func(w http.ResponseWriter, r *http.Request) error {
		text, err := note.Get(r.Context())
		if err == nil {
			fmt.Fprint(w, text)
		}
		return err
	})
	handle("/set", func(_ http.ResponseWriter, r *http.Request) error { return note.Set(r.Context(), r.FormValue("note")) })
	handle("/delete", func(_ http.ResponseWriter, r *http.Request) error { return note.Delete(r.Context()) })
	handle("/user", func(w http.ResponseWriter, r *http.Request) error {
		user, err := app.SessionUser(r.Context())
		if err == nil {
			fmt.Fprint(w, user)
		}
		return err
	})
	handle("/careless", func(w http.ResponseWriter, r *http.Request) error {
		_ = note.Set(r.Context(), r.FormValue("note"))
		fmt.Fprint(w, "saved")
		return nil
	})
	handle("/late", func(w http.ResponseWriter, r *http.Request) error {
		text := r.FormValue("note")
		_ = http.NewResponseController(w).Flush()
		fmt.Fprint(w, note.Set(r.Context(), text))
		return nil
	})
	handle("/socket", func(w http.ResponseWriter, r *http.Request) error {
		if err := app.BeginSession(r.Context()); err != nil {
			return err
		}
		conn, err := websocket.Accept(w, r, nil)
		if err == nil {
			appendNotes(r.Context(), conn)
		}
		return nil // Accept has answered
	})
	handle("/login", func(_ http.ResponseWriter, r *http.Request) error { return app.Login(r.Context(), r.FormValue("user")) })
	handle("/logout", func(_ http.ResponseWriter, r *http.Request) error { return app.Logout(r.Context()) })
	if err := app.ListenAndServe("127.0.0.1:0", app.Sessions(mux, options)); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}

// appendNotes adds each message to the note, and answers with the outcome.
func appendNotes(ctx context.Context, conn *websocket.Conn) {
	defer conn.CloseNow() //nolint:errcheck // the peer has left
	for {
		_, text, err := conn.Read(ctx)
		if err != nil {
			return
		}
		err = note.Update(ctx, func(stored *string) error { *stored += string(text); return nil })
		_ = conn.Write(ctx, websocket.MessageText, fmt.Append(nil, err)) // the next Read fails too
	}
}
