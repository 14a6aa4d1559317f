// Command weft-bench-app is what "weft-bench deploys" pads to a size and deploys. The harness itself is too large.
package main

import (
	"errors"
	"io"
	"log"
	"net/http"

	"github.com/weft/weft/bench/internal/stamp"
	"github.com/weft/weft/server/app"
)

func main() {
	own, err := stamp.Own()
	if err != nil {
		log.Fatal(err)
	}
	err = app.ListenAndServe("127.0.0.1:0", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := own
		if r.URL.Path != stamp.Path {
			reply, _ = io.ReadAll(r.Body) // the client reports a wrong reply
		}
		w.Header().Set("Content-Type", "text/plain")
		_, _ = w.Write(reply)
	}))
	if !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}
