package lockrun

import (
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var passedOn = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}

// pairWindow is how far apart the holder and its parent may see one signal that was sent to both.
const pairWindow = 100 * time.Millisecond

func catchSignals() <-chan os.Signal {
	caught := make(chan os.Signal, 2*len(passedOn))
	for _, s := range passedOn {
		if !signal.Ignored(s) { // as SIGHUP is under nohup
			signal.Notify(caught, s)
		}
	}
	return caught
}

// sighting is a signal that reached the holder or its parent.
type sighting struct {
	signal  syscall.Signal
	relayed bool // by the parent
}

// watchSignals gives the sightings, with SIGKILL for the end of the parent.
func watchSignals(parent io.Reader) <-chan sighting {
	sightings, direct := make(chan sighting), catchSignals()
	go func() {
		for caught := range direct {
			sightings <- sighting{signal: caught.(syscall.Signal)}
		}
	}()
	go func() {
		for number := make([]byte, 1); ; {
			if _, err := parent.Read(number); err != nil {
				sightings <- sighting{unix.SIGKILL, true}
				return
			}
			sightings <- sighting{syscall.Signal(number[0]), true}
		}
	}()
	return sightings
}

// forwarder passes a signal on once. One that both processes see went to the
// whole group, so a command in that group has it already, and many programs
// take a second SIGINT or SIGTERM as a demand to stop at once.
type forwarder struct {
	command  int
	unpaired []unpaired // oldest first
	due      <-chan time.Time
}

type unpaired struct {
	sighting
	until time.Time
	sent  bool
}

func (f *forwarder) see(s sighting) {
	twin := sighting{s.signal, !s.relayed}
	if i := slices.IndexFunc(f.unpaired, func(u unpaired) bool { return u.sighting == twin }); i >= 0 {
		f.unpaired = slices.Delete(f.unpaired, i, i+1)
		return
	}
	group, _ := unix.Getpgid(f.command) // the command has not been reaped
	apart := group != unix.Getpgrp()
	if apart {
		f.send(s)
	}
	if f.unpaired = append(f.unpaired, unpaired{s, time.Now().Add(pairWindow), apart}); f.due == nil {
		f.due = time.After(pairWindow)
	}
}

// sendDelayed is for when due fires.
func (f *forwarder) sendDelayed() {
	for f.due = nil; len(f.unpaired) > 0; f.unpaired = f.unpaired[1:] {
		oldest := &f.unpaired[0]
		if time.Since(oldest.until) > pairWindow { // we were suspended, and so was the twin on its way
			oldest.until = time.Now().Add(pairWindow)
		}
		if wait := time.Until(oldest.until); wait > 0 {
			f.due = time.After(wait)
			return
		} else if !oldest.sent {
			f.send(oldest.sighting)
		}
	}
}

func (f *forwarder) send(s sighting) { _ = unix.Kill(f.command, s.signal) } // it may have become another user's
