// Subject is the application that the deploy tests roll out. Its version is the last line of its
// own file, so that the tests make a new binary by appending to this one.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/coder/websocket"

	"github.com/weft/weft/server/app"
)

var (
	exitsOn = flag.String("exits-on", "", "the workers of an instance whose $PLACE has this value exit as they start")
	fault   = flag.String("fault", "", "unready, step or sdk")
	delay   = flag.Duration("delay", 0, "how long a worker takes to start")
	gate    = flag.String("gate", "", "the step of this version, or the workers with this $PLACE, wait for the file open in $NOTES")
)

func ownVersion() string {
	file, err := os.Open("/proc/self/exe")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	_, _ = file.Seek(-64, io.SeekEnd) // a Go binary is longer
	tail, _ := io.ReadAll(file)
	return string(tail[bytes.LastIndexByte(tail, '\n')+1:])
}

// note appends a line to a file that the test reads.
func note(name, line string) {
	file, err := os.OpenFile(os.Getenv("NOTES")+"/"+name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		_, err = file.WriteString(line + "\n")
		file.Close()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func passGate(name string) {
	if *gate != name {
		return
	}
	note("waiting", fmt.Sprint(os.Getpid()))
	for _, err := os.Stat(os.Getenv("NOTES") + "/open"); err != nil; _, err = os.Stat(os.Getenv("NOTES") + "/open") {
		time.Sleep(5 * time.Millisecond)
	}
}

func start(context.Context) error {
	time.Sleep(*delay)
	passGate(os.Getenv("PLACE"))
	switch {
	case *exitsOn == os.Getenv("PLACE"):
		log.Fatal("cannot read the price list \x1b[2J")
	case *fault == "unready":
		return errors.New("the cache is cold")
	}
	return nil
}

func main() {
	flag.Parse()
	if *fault == "sdk" { // greet the controller as a program does that was built with a later Weft
		const controlSocket = 3
		if _, err := syscall.Write(controlSocket, []byte(`{"kind":"hello","version":1000}`)); err != nil {
			log.Fatal(err)
		}
		time.Sleep(time.Hour)
	}
	version := ownVersion()
	app.OnRelease(func(context.Context) error {
		if passGate(version); *fault == "step" {
			return errors.New("no such column")
		}
		note("steps", version)
		return nil
	})
	app.ReadyWhen("start", start)

	draining := make(chan struct{})
	server := &http.Server{}
	server.RegisterOnShutdown(func() { close(draining) })
	http.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, version+os.Getenv("MARK")) })
	http.HandleFunc("GET /crash", func(http.ResponseWriter, *http.Request) { go func() { panic("a late surprise") }() })
	http.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		order, _ := io.ReadAll(r.Body) // the test notices a short one
		note("orders", string(order))
		time.Sleep(30 * time.Millisecond) // so that a switch of workers finds orders under way
		fmt.Fprint(w, version)
	})
	// The socket's client is told of a drain, and the socket left open.
	http.HandleFunc("GET /socket", func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		<-draining
		_ = socket.Write(context.Background(), websocket.MessageText, []byte(version+" drains")) // the test notices
		_, _, _ = socket.Read(context.Background())
	})
	if err := app.Serve(server); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}
