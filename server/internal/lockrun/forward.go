package lockrun

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pairWindow is for senders that signal a group's processes one by one, as systemd does.
	pairWindow = 100 * time.Millisecond
	// maxUndecided is where repeats of a signal begin to count as one, as they do in the kernel.
	maxUndecided = 1024
)

// forwarder passes a signal on once. One that both processes see went to the
// whole group, so a command in that group has it already, and many programs
// take a second SIGINT or SIGTERM as a demand to stop at once. That the other
// process did not get a signal is known from a flush, never from the clock.
type forwarder struct {
	command int
	watcher *watcher
	open    []undecided // oldest first

	due         <-chan time.Time
	flushed     <-chan struct{} // of the flush under way, if any
	flushedUpTo time.Time
}

type undecided struct {
	sighting
	until  time.Time
	paired bool // it stays until a flush brings no more of it, as one process may see two signals as one
	sent   bool
}

func (f *forwarder) see(s sighting) {
	same := func(u undecided) bool { return u.signal == s.signal }
	if slices.ContainsFunc(f.open, func(u undecided) bool { return same(u) && (u.paired || u.relayed != s.relayed) }) {
		f.open = append(slices.DeleteFunc(f.open, same), undecided{sighting: s, until: time.Now(), paired: true, sent: true})
	} else {
		group, _ := unix.Getpgid(f.command) // the command has not been reaped
		apart := group != unix.Getpgrp()
		if apart {
			f.send(s)
		}
		if len(f.open) < maxUndecided || !slices.ContainsFunc(f.open, same) {
			f.open = append(f.open, undecided{sighting: s, until: time.Now().Add(pairWindow), sent: apart})
		}
	}
	f.schedule()
}

func (f *forwarder) schedule() {
	if f.due = nil; f.flushed == nil && len(f.open) > 0 {
		first := slices.MinFunc(f.open, func(a, b undecided) int { return a.until.Compare(b.until) })
		f.due = time.After(time.Until(first.until))
	}
}

// flush is for when due fires.
func (f *forwarder) flush() {
	f.due, f.flushedUpTo = nil, time.Now()
	f.flushed = f.watcher.flush()
}

// decide is for when flushed is closed.
func (f *forwarder) decide() {
	var later []undecided
	for _, u := range f.open {
		if u.until.After(f.flushedUpTo) {
			later = append(later, u)
		} else if !u.sent {
			f.send(u.sighting)
		}
	}
	f.open, f.flushed = later, nil
	f.schedule()
}

func (f *forwarder) send(s sighting) { _ = unix.Kill(f.command, s.signal) } // it may have become another user's
