// Package program is the application of the tests of run levels. They make a
// version of it by appending Trailer and a word to its binary.
package program

import (
	"bytes"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/weft/weft/server/app"
)

// Trailer comes before the version.
const Trailer = "\nversion="

// Version returns the word at the end of the running binary.
func Version() string {
	end := make([]byte, 64)
	file, err := os.Open("/proc/self/exe")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil {
		_, _ = file.ReadAt(end, info.Size()-int64(len(end))) // a failure shows as a wrong version
	}
	_, version, _ := bytes.Cut(end, []byte(Trailer))
	return string(version)
}

// Obey acts on the files in the working directory: it exits if there is NAME.fail, and waits while there is NAME.hold.
func Obey(name string) {
	if _, err := os.Stat(name + ".fail"); err == nil {
		log.Fatal(name + " was told to fail")
	}
	for _, err := os.Stat(name + ".hold"); err == nil; _, err = os.Stat(name + ".hold") {
		time.Sleep(5 * time.Millisecond)
	}
}

// Serve answers with the version and the arguments.
func Serve() {
	answer := strings.Join(append([]string{Version()}, os.Args[1:]...), " ")
	Obey(Version())
	log.Println(app.ListenAndServe("", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) })))
}
