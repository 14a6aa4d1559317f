// Package priority tells the kernel's scheduler which work is urgent. All of it is a
// refinement, which a sandbox may refuse, and a policy that the operator chose stays.
package priority

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// backgroundNice is a tenth of a busy core: requests hardly notice, and a deploy still ends.
	backgroundNice = 10
	// shortSlice is the least that Linux grants, from 6.12 on. A thread that has used up its slice gives
	// way when another wakes. With the usual one, an ICM waits for it up to the next tick, 4 ms or so.
	shortSlice = uint64(100 * time.Microsecond)
)

// Threads returns the IDs of this process's threads.
func Threads() (ids []int) {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		ids = append(ids, id)
	}
	return ids
}

func change(thread int, edit func(*unix.SchedAttr)) {
	before, err := unix.SchedGetAttr(thread, 0)
	if err != nil || before.Policy != unix.SCHED_NORMAL {
		return
	}
	after := unix.SchedAttr{Policy: before.Policy, Nice: before.Nice}
	edit(&after)
	_ = unix.SchedSetAttr(thread, &after, 0)
}

// Batch keeps this process's threads, later ones too, from interrupting the thread that wakes them.
func Batch() {
	for _, thread := range Threads() {
		change(thread, func(a *unix.SchedAttr) { a.Policy = unix.SCHED_BATCH })
	}
}

// Background lets the requests on this host go before all that this process does.
func Background() {
	for _, thread := range Threads() {
		change(thread, func(a *unix.SchedAttr) { a.Nice, a.Runtime = max(a.Nice, backgroundNice), shortSlice })
	}
	// Where Linux shares the CPU out by sessions, only the session's priority counts. A terminal's is not ours to change.
	if session, _ := unix.Getsid(0); session == os.Getpid() {
		_ = os.WriteFile("/proc/self/autogroup", []byte(strconv.Itoa(backgroundNice)), 0)
	}
}

// GiveWay has this process run in short slices, or with false in the usual ones again. Its share
// of the CPU stays, since a thread without privilege could not get that back.
func GiveWay(short bool) {
	for _, thread := range Threads() {
		change(thread, func(a *unix.SchedAttr) {
			if short {
				a.Runtime = shortSlice
			}
		})
	}
}
