// Subject is an application that uses all that lives in central services.
//
//	subject RELEASE [GATE]
//
// Its one-time step makes the file GATE, and waits until that is removed.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

var (
	visits = app.NewSessionValue[int]("visits")
	prices = app.NewCache[string]("prices", app.CacheOptions{Size: 1 << 20, MaxStale: time.Hour})
)

type counter struct{ app.DaemonBase }

func (counter) OnMessage(c *app.DaemonContext, _ app.DaemonMessage) error {
	total, _ := strconv.Atoi(c.Saved().Get("total"))
	c.Saved().Set("total", strconv.Itoa(total+1))
	return nil
}

func passGate(context.Context) error {
	if len(os.Args) < 3 {
		return nil
	}
	err := os.WriteFile(os.Args[2], nil, 0o600)
	for ; err == nil; _, err = os.Stat(os.Args[2]) {
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

func handle(path string, answer func(r *http.Request) (string, error)) {
	http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		if text, err := answer(r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else {
			fmt.Fprint(w, text)
		}
	})
}

func main() {
	app.RegisterDaemon("counter", func() app.Daemon { return new(counter) })
	app.OnRelease(passGate)
	handle("/release", func(*http.Request) (string, error) { return os.Args[1], nil })
	handle("/visit", func(r *http.Request) (text string, err error) {
		err = visits.Update(r.Context(), func(count *int) error {
			*count++
			text = strconv.Itoa(*count)
			return nil
		})
		return text, err
	})
	handle("/visits", func(r *http.Request) (string, error) {
		count, err := visits.Get(r.Context())
		return strconv.Itoa(count), err
	})
	handle("/edit", func(r *http.Request) (string, error) {
		token, err := app.SessionLock(r.Context(), client.Exclusive("invoice"), "")
		return strconv.FormatUint(token, 10), err
	})
	handle("/price", func(r *http.Request) (string, error) {
		return prices.GetOrLoad(r.Context(), "tea", func(context.Context) (string, error) { return r.FormValue("is"), nil })
	})
	handle("/reprice", func(r *http.Request) (string, error) { return "", prices.Invalidate(r.Context(), "tea") })
	if err := app.ListenAndServe("127.0.0.1:0", app.Sessions(http.DefaultServeMux, app.SessionOptions{})); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}
