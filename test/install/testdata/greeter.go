// Greeter is a user's program, in a module of its own.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/weft/weft/server/app"
)

func main() {
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if pause, err := time.ParseDuration(r.FormValue("pause")); err == nil {
			log.Println("pausing")
			time.Sleep(pause)
		}
		fmt.Fprintln(w, "greetings from user", os.Getuid())
	})
	log.Println(app.ListenAndServe(":8080", nil))
}
