// Command weft-bench-launcher is the release that the suites give to "weft up". It becomes the program that its
// arguments name, so a worker is the harness all the same, and no start spends a second on storing that large binary.
package main

import (
	"log"
	"net/http"

	_ "github.com/weft/weft/bench/weft-bench-launcher/become"
	"github.com/weft/weft/server/app"
)

// Weft takes only a binary that can serve.
func main() { log.Fatal(app.ListenAndServe("127.0.0.1:0", http.NotFoundHandler())) }
