// Subject is an application whose flags say how it starts. It answers with its tag and
// its process ID on every path, unless the query's "do" asks for something else.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

var (
	tag       = flag.String("tag", "subject", "the first word of each answer")
	failWhile = flag.String("fail-while", "", "exit at the start while this `file` exists")
	gate      = flag.String("gate", "", "start only when this `file` is gone")
	pass      = flag.String("pass", "", "the one worker that removes this `file` need not wait at the gate")
	fat       = flag.Int("fat", 0, "`MiB` to use from the start")
	program   = flag.String("program", "", "be no worker, but a program that listens on this Unix `socket`")

	ballast sync.Map
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func waitWhile(path string) {
	for exists(path) {
		time.Sleep(2 * time.Millisecond)
	}
}

func grow(mib int) { ballast.Store(new(bytes.Repeat([]byte{1}, mib<<20)), nil) }

func main() {
	log.SetFlags(0)
	flag.Parse()
	if exists(*failWhile) {
		log.Fatal(*tag, " has no database")
	}
	if os.Remove(*pass) != nil && exists(*gate) {
		log.Println(*tag, "waits at the gate")
		waitWhile(*gate)
	}
	if *program != "" {
		runProgram()
		return
	}
	grow(*fat)
	closing := make(chan struct{})
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r, closing); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})}
	server.RegisterOnShutdown(func() { close(closing) })
	if err := app.Serve(server); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}

func runProgram() {
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM)
	defer stop()
	_ = os.Remove(*program) // left by one that was killed
	listener, err := net.Listen("unix", *program)
	if err != nil {
		log.Println(err)
		return
	}
	defer listener.Close()
	<-ctx.Done()
	log.Println(*tag, "got SIGTERM")
}

func serve(w http.ResponseWriter, r *http.Request, closing <-chan struct{}) (err error) {
	var answer []byte
	switch it := r.FormValue("it"); r.FormValue("do") {
	case "env":
		answer = []byte(os.Getenv(it))
	case "shell":
		answer, err = exec.Command("sh", "-c", it).CombinedOutput()
	case "lock":
		err = lock(r.Context())
	case "grow":
		grow(128)
		answer = fmt.Append(nil, os.Getpid())
	case "share":
		err = share(128)
	case "hold":
		log.Println(*tag, "holds a request")
		waitWhile(it)
	case "crash":
		go panic("out of yarn")
		select {}
	case "socket":
		return holdSocket(w, closing)
	default:
		answer = fmt.Append(nil, *tag, " ", os.Getpid())
	}
	_, _ = w.Write(answer) // the test notices
	return err
}

func lock(ctx context.Context) error {
	c, err := app.Client(ctx)
	if err != nil {
		return err
	}
	held, err := c.Lock(ctx, client.Exclusive("orders", "42"))
	if err != nil {
		return err
	}
	return held.Unlock(ctx)
}

// share uses memory that is not the process's own.
func share(mib int) error {
	memory, err := unix.Mmap(-1, 0, mib<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	return err
}

// holdSocket upgrades as a WebSocket does, passes on the notice of a drain, and never closes.
func holdSocket(w http.ResponseWriter, closing <-chan struct{}) error {
	socket, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	fmt.Fprint(socket, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: lines\r\n\r\n")
	<-closing
	fmt.Fprintln(socket, *tag, "is closing")
	_, _ = socket.Read(make([]byte, 1)) // returns when either side closes
	return socket.Close()
}
