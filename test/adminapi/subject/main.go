// Subject is the application of the admin API's tests. It has one of each thing that the API lists.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

var prices = app.NewCache[string]("prices", app.CacheOptions{Size: 256 << 10})

func main() {
	app.OnRelease(func(context.Context) error { return nil }) // it takes one of the system's locks
	app.RegisterQueue(app.Queue{Name: "reports", Parallel: 1, Length: 3, Routes: app.Priorities{"/reports": app.Normal}})
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "version ", os.Getenv("VERSION")) })
	http.HandleFunc("/slow", func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(150 * time.Millisecond)
		w.WriteHeader(http.StatusInternalServerError)
	})
	http.HandleFunc("/price", func(w http.ResponseWriter, _ *http.Request) {
		_, cached := prices.Get("bolt")
		fmt.Fprint(w, "cached ", cached, prices.Set("bolt", "7"))
	})
	http.HandleFunc("/login", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, app.Login(r.Context(), r.FormValue("user")))
	})
	http.HandleFunc("/lock", func(w http.ResponseWriter, r *http.Request) {
		lock := client.Exclusive(r.FormValue("name"), r.FormValue("field"))
		if r.FormValue("for") == "session" {
			_, err := app.SessionLock(r.Context(), lock, "")
			fmt.Fprint(w, err)
			return
		}
		c, err := app.Client(r.Context())
		if err == nil {
			var held *client.Lock
			if held, err = c.TryLock(r.Context(), lock); err == nil {
				err = held.Unlock(r.Context())
			}
		}
		fmt.Fprint(w, err)
	})
	if err := app.ListenAndServe("", app.Sessions(http.DefaultServeMux, app.SessionOptions{})); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}
