// Command weft-soak-app is what "weft-bench soak" deploys. The harness itself is too large.
package main

import (
	"log"
	"os"

	"github.com/weft/weft/bench/internal/soaksite"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: weft-soak-app APPLICATION")
	}
	if err := soaksite.Serve(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
