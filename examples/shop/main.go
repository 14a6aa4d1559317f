// Shop is a small web shop that uses Weft's features.
package main

import (
	"errors"
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/weft/weft/server/app"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen when not started by Weft")
	stockDir := flag.String("stock", ".weft/shop-stock", "the directory in which all workers keep the stock")
	orders := flag.String("orders", ".weft/shop-orders", "the file in which all workers keep the orders")
	flag.Parse()

	provideStock(*stockDir)
	store := newStore(book(*orders))
	server := &http.Server{Addr: *addr, Handler: routes(store), ReadHeaderTimeout: 10 * time.Second}
	server.RegisterOnShutdown(store.endSubscriptions)
	if err := app.Serve(server); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
	log.Printf("closed after %d orders", store.book.count())
}
