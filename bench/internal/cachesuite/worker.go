package cachesuite

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/server/app"
)

// Every contender is measured inside a worker of "weft up", which takes orders on a socket of its own.

const workerCommand = "cache-worker"

// The regions.
const (
	smallRegion = "small"
	largeRegion = "large"

	smallSize = 8 << 20
	largeSize = 256 << 20
)

// order is carried out in the order of its fields.
type order struct {
	Open *storeSpec
	// Keys and Size give the entries of the next three.
	Keys, Size int
	// Fill stores those that are missing.
	Fill bool
	// Read and Write are how long each of Callers does that, or with 0 one for each processor.
	Read, Write time.Duration
	Callers     int
	Replay      *trace
	// Rest collects the garbage and returns its memory.
	Rest bool
}

type answer struct {
	Operations, Misses int64
	Nanos              float64 // of one caller, for each operation
	Allocations        uint64
	Held, HeldBytes    int // after a replay
	Error              string
}

type worker struct {
	regions map[string]*app.Cache[[]byte]
	store   store
	keys    []string
	turns   int
}

func socketName(pid int) string { return fmt.Sprintf("cache-%d.sock", pid) }

func newWorkerCommand() *cobra.Command {
	return &cobra.Command{Use: workerCommand, Args: cobra.MaximumNArgs(1), RunE: func(_ *cobra.Command, args []string) error {
		w := &worker{regions: map[string]*app.Cache[[]byte]{}}
		for name, size := range map[string]int{smallRegion: smallSize, largeRegion: largeSize} {
			w.regions[name] = app.NewCache[[]byte](name, app.CacheOptions{Size: size, TTL: ttl})
		}
		listener, err := net.Listen("unix", socketName(os.Getpid()))
		if err != nil {
			return err
		}
		go w.takeOrders(listener)
		return rig.Profiled(args, func() error {
			if err := app.ListenAndServe("", http.NotFoundHandler()); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
	}}
}

func (w *worker) takeOrders(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		var o order
		var a answer
		if err = json.NewDecoder(conn).Decode(&o); err == nil {
			a, err = w.obey(o)
		}
		if err != nil {
			a.Error = err.Error()
		}
		_ = json.NewEncoder(conn).Encode(a) // the harness has gone
		conn.Close()
	}
}

// workerSocket is the harness's side.
type workerSocket string

func socketOf(dir string, pid int) workerSocket {
	return workerSocket(filepath.Join(dir, socketName(pid)))
}

func (s workerSocket) ask(ctx context.Context, o order) (a answer, _ error) {
	conn, err := net.Dial("unix", string(s))
	if err != nil {
		return a, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err = json.NewEncoder(conn).Encode(o); err == nil {
		err = json.NewDecoder(conn).Decode(&a)
	}
	if a.Error != "" {
		err = errors.New(a.Error)
	}
	return a, err
}

func keyOf(n int) string { return fmt.Sprintf("key:%012d", n) }

// valueOf begins with its key, by which a reader checks it.
func valueOf(buffer []byte, key string) []byte {
	copy(buffer, key)
	return buffer
}

func (w *worker) obey(o order) (a answer, err error) {
	if o.Open != nil {
		if w.store, err = w.open(*o.Open); err != nil {
			return a, err
		}
	}
	for len(w.keys) < o.Keys {
		w.keys = append(w.keys, keyOf(len(w.keys)))
	}
	switch {
	case o.Fill:
		buffer := make([]byte, o.Size)
		for _, key := range w.keys[:o.Keys] {
			if _, found := w.store.get(buffer, key); !found && err == nil {
				a.Misses, err = a.Misses+1, w.store.set(key, valueOf(buffer, key))
			}
		}
	case o.Read > 0 || o.Write > 0:
		a, err = w.repeat(o)
	case o.Replay != nil:
		a, err = o.Replay.replay(w.store)
	}
	if o.Rest {
		w.keys = nil
		debug.FreeOSMemory()
	}
	return a, err
}

// repeat visits the keys in an order that no prefetcher follows.
func (w *worker) repeat(o order) (total answer, failure error) {
	const batch, stride = 64, 104_729
	var before, after runtime.MemStats
	var mu sync.Mutex
	var all sync.WaitGroup
	callers, buffers := cmp.Or(o.Callers, runtime.GOMAXPROCS(0)), [][]byte{}
	for range callers {
		buffers = append(buffers, bytes.Repeat([]byte{'x'}, o.Size+128)[:o.Size])
	}
	runtime.ReadMemStats(&before)
	began := time.Now()
	for _, buffer := range buffers {
		w.turns++
		at, step := w.turns*7919%o.Keys, stride%o.Keys
		all.Go(func() {
			var own answer
			var err error
			for ; err == nil && time.Since(began) < max(o.Read, o.Write); own.Operations += batch {
				for range batch {
					if at += step; at >= o.Keys {
						at -= o.Keys
					}
					if key := w.keys[at]; o.Write > 0 {
						err = cmp.Or(err, w.store.set(key, valueOf(buffer, key)))
					} else if value, found := w.store.get(buffer, key); !found {
						own.Misses++
					} else if len(value) != o.Size || string(value[:len(key)]) != key {
						err = fmt.Errorf("%s has the value %.20q", key, value)
					}
				}
			}
			mu.Lock()
			defer mu.Unlock()
			total.Operations, total.Misses, failure = total.Operations+own.Operations, total.Misses+own.Misses, cmp.Or(failure, err)
		})
	}
	all.Wait()
	total.Nanos = float64(time.Since(began)) * float64(callers) / float64(total.Operations)
	runtime.ReadMemStats(&after)
	total.Allocations = after.Mallocs - before.Mallocs
	return total, failure
}
