// Tickets sells numbered seats. docs/getting-started.md walks through it.
package main

import (
	"errors"
	"log"
	"net/http"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
)

func main() {
	app.OnRelease(migrate)
	app.Register("tickets.sold", client.JSON(soldSeats))
	app.RegisterDaemon("usher", func() app.Daemon { return new(usher) }, app.Autostart("door", pcp.Message{}))

	mux := http.NewServeMux()
	mux.HandleFunc("GET /shows/{show}", showSeats)
	mux.HandleFunc("POST /shows/{show}/{seat}", book)
	mux.HandleFunc("GET /mine", showMine)

	err := app.ListenAndServe(":8080", app.Sessions(mux, app.SessionOptions{}))
	if !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}
