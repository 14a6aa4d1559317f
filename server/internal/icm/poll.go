package icm

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// eventsPerRound bounds how long a request that has been read waits for its worker to be woken.
const eventsPerRound = 256

// events are epoll's bits.
type events = uint32

// watcher is whatever waits on a descriptor. An event is only a hint: it may be
// meant for an earlier descriptor with the same number.
type watcher interface{ ready(events) }

type watcherFunc func()

func (f watcherFunc) ready(events) { f() }

func (l *loop) run() error {
	round := make([]unix.EpollEvent, eventsPerRound)
	for {
		n := readyNow(l.epoll, round)
		if n == 0 {
			runtime.Gosched() // there is no spare processor for the other goroutines
			var err error
			if n, err = unix.EpollWait(l.epoll, round, -1); errors.Is(err, unix.EINTR) {
				continue
			} else if err != nil {
				return os.NewSyscallError("epoll_wait", err)
			}
		}
		l.handle(round[:n])
	}
}

// handle leaves the links until last, so that workers serve the new requests while the replies go out.
func (l *loop) handle(round []unix.EpollEvent) {
	l.readAhead(round)
	links := round[:0]
	for _, event := range round {
		if _, isLink := l.watchers[event.Fd].(*link); isLink {
			links = append(links, event)
		} else {
			l.dispatch(event)
		}
	}
	l.wakeWorkers()
	for _, event := range links {
		l.dispatch(event)
	}
	l.wakeWorkers()
}

func (l *loop) dispatch(event unix.EpollEvent) {
	if w := l.watchers[event.Fd]; w != nil {
		w.ready(event.Events)
	}
	l.flushCallers()
}

// wakeWorkers is not called for each request, so that a worker gets them as a batch.
func (l *loop) wakeWorkers() {
	for _, k := range l.unwoken {
		k.wake()
	}
	l.unwoken = l.unwoken[:0]
}

func (l *loop) watchInput(fd int, w watcher) error { return l.watch(fd, w, unix.EPOLLIN) }

func (l *loop) watchSocket(fd int, w watcher) error {
	return l.watch(fd, w, unix.EPOLLIN|unix.EPOLLOUT)
}

// watch registers once, edge-triggered; a reader pauses by not reading.
func (l *loop) watch(fd int, w watcher, wanted events) error {
	l.setWatcher(fd, w)
	event := unix.EpollEvent{Fd: int32(fd), Events: wanted | unix.EPOLLET | unix.EPOLLRDHUP}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, fd, &event))
}

func (l *loop) setWatcher(fd int, w watcher) {
	for fd >= len(l.watchers) {
		l.watchers, l.deadlines = append(l.watchers, nil), append(l.deadlines, never)
	}
	l.watchers[fd], l.deadlines[fd] = w, never
}

// unwatch is needed where another process has the same file open: closing our
// descriptor would then leave it in epoll.
func (l *loop) unwatch(fd int) {
	l.setWatcher(fd, nil)
	_ = unix.EpollCtl(l.epoll, unix.EPOLL_CTL_DEL, fd, nil) // fails only if it was never added
}
