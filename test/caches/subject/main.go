// Subject is an application with two caches: "plain", and "kept", which outlives a release.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/weft/weft/server/app"
)

var (
	size     = flag.Int("size", 1<<20, "of the cache kept")
	maxStale = flag.Duration("max-stale", time.Hour, "of both")
	label    = flag.String("label", "", "tells releases apart")
	step     = flag.String("step", "", "a key of kept that the one-time step invalidates")
	extra    = flag.Int("extra", 0, "the size of a third cache, after which the worker fails")
	waits    = flag.Bool("step-waits", false, "for the end of a value that the one-time step has stored")
)

func main() {
	flag.Parse()
	caches := map[string]*app.Cache[string]{
		"plain": app.NewCache[string]("plain", app.CacheOptions{Size: 1 << 20, MaxStale: *maxStale, LoadTimeout: time.Hour}),
		"kept":  app.NewCache[string]("kept", app.CacheOptions{Size: *size, MaxStale: *maxStale, OutlivesRelease: true}),
	}
	if *extra > 0 {
		caches["kept"].Get("")
		log.Fatal("gives up with a third cache: ", app.NewCache[string]("extra", app.CacheOptions{Size: *extra}).Set("", ""))
	}
	app.OnRelease(func(ctx context.Context) error {
		for found := *waits && caches["plain"].Set("k", "") == nil; found; _, found = caches["plain"].Get("k") {
			time.Sleep(time.Millisecond)
		}
		return caches["kept"].Invalidate(ctx, *step)
	})
	mux := http.NewServeMux()
	mux.HandleFunc("/label", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, *label) })
	mux.HandleFunc("/{cache}/{verb}/{key}", func(w http.ResponseWriter, r *http.Request) {
		c, key, answer := caches[r.PathValue("cache")], r.PathValue("key"), "ok"
		var err error
		switch r.PathValue("verb") {
		case "get":
			answer, _ = c.Get(key)
		case "set":
			err = c.Set(key, r.FormValue("value"))
		case "invalidate":
			err = c.Invalidate(r.Context(), key)
		case "clear":
			err = c.Clear(r.Context())
		case "load":
			answer, err = c.GetOrLoad(r.Context(), key, func(context.Context) (string, error) { return load(key, r.FormValue("gate")), nil })
		}
		if err != nil {
			answer = err.Error()
		}
		fmt.Fprint(w, answer)
	})
	// A port of its own lets a test choose the worker.
	log.Printf("worker %d of %q is at %s", os.Getpid(), *label, serveApart(mux))
	log.Print(app.ListenAndServe("127.0.0.1:0", mux))
}

// load returns the worker's ID once the file gate is there.
func load(key, gate string) string {
	log.Printf("%d loads %s", os.Getpid(), key)
	for _, err := os.Stat(gate); gate != "" && err != nil; _, err = os.Stat(gate) {
		time.Sleep(time.Millisecond)
	}
	return strconv.Itoa(os.Getpid())
}

func serveApart(handler http.Handler) net.Addr {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Print((&http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}).Serve(listener)) }()
	return listener.Addr()
}
