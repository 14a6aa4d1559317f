package lockrun

import (
	"bytes"
	"io"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var passedOn = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}

// flushed is no signal. It follows those that were sent before a flush.
const flushed syscall.Signal = 0

// caughtSignals gives the signals that reach this process.
type caughtSignals chan os.Signal

func catchSignals() caughtSignals {
	caught := make(caughtSignals, 2*len(passedOn))
	for _, s := range passedOn {
		if !signal.Ignored(s) { // as SIGHUP is under nohup
			signal.Notify(caught, s)
		}
	}
	return caught
}

// flush follows every signal sent so far through the three places where it may
// wait for any length of time, and then adds flushed.
func (caught caughtSignals) flush() {
	// The kernel's queue.
	for pendingSignals() != 0 {
		time.Sleep(time.Millisecond)
	}
	// A thread that has taken it, and cannot fall asleep before its handler returns.
	runtime.LockOSThread()
	threads, _ := filepath.Glob("/proc/self/task/*") // the pattern is valid
	for _, thread := range threads {
		for filepath.Base(thread) != strconv.Itoa(unix.Gettid()) && awake(thread) {
			time.Sleep(time.Millisecond)
		}
	}
	runtime.UnlockOSThread()
	// The runtime's queue, which Stop waits to be empty.
	unused := make(chan os.Signal, 1)
	signal.Notify(unused, unix.SIGUSR1)
	signal.Stop(unused)
	caught <- flushed
}

// pendingSignals returns the mask of those passed on that no thread has taken yet.
func pendingSignals() (mask uint64) {
	pending, _ := strconv.ParseUint(statusField("/proc/self", "ShdPnd"), 16, 64) // the kernel writes a number
	for _, s := range passedOn {
		mask |= 1 << (s.(syscall.Signal) - 1)
	}
	return mask & pending
}

func awake(thread string) bool {
	state := statusField(thread, "State")
	return state != "" && state[0] != 'S'
}

func statusField(dir, name string) string {
	status, _ := os.ReadFile(dir + "/status") // empty if the thread has ended
	_, rest, _ := bytes.Cut(status, []byte("\n"+name+":\t"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(value)
}

// sighting is a signal that reached the holder or its parent.
type sighting struct {
	signal  syscall.Signal
	relayed bool // by the parent
}

// watcher gives the holder the signals of both processes.
type watcher struct {
	sightings chan sighting // with SIGKILL for the end of the parent

	parent io.Writer
	direct caughtSignals

	flushing                     sync.Mutex
	parentFlushed, holderFlushed chan struct{}
}

func watchSignals(parent io.ReadWriter) *watcher {
	w := &watcher{
		sightings: make(chan sighting), parent: parent, direct: catchSignals(),
		parentFlushed: make(chan struct{}), holderFlushed: make(chan struct{}),
	}
	pass := func(s sighting, done chan<- struct{}) {
		if s.signal == flushed {
			done <- struct{}{}
		} else {
			w.sightings <- s
		}
	}
	go func() {
		for caught := range w.direct {
			pass(sighting{signal: caught.(syscall.Signal)}, w.holderFlushed)
		}
	}()
	go func() {
		defer close(w.parentFlushed)
		for number := make([]byte, 1); ; {
			if _, err := parent.Read(number); err != nil {
				w.sightings <- sighting{unix.SIGKILL, true}
				return
			}
			pass(sighting{syscall.Signal(number[0]), true}, w.parentFlushed)
		}
	}()
	return w
}

// flush returns a channel that is closed once all signals sent so far to either
// process have been received from sightings.
func (w *watcher) flush() <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.flushing.Lock()
		defer w.flushing.Unlock()
		// Linux signals a group under a lock that setpgid takes too, even for a
		// process that cannot exist. So after this, no signal has reached only some of us.
		_ = unix.Setpgid(math.MaxInt32, 0)
		notice{Flush: true}.send(w.parent)
		<-w.parentFlushed
		w.direct.flush()
		<-w.holderFlushed
	}()
	return done
}
