package icm

import (
	"log/slog"
	"net/http"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/counters"
)

const (
	acceptsPerTurn = 64
	// maxRefusing is how many connections beyond the limit are being told 503 at a time.
	maxRefusing = 64
	// usualFiles is how many descriptors the kernel is to have room for from the start, at 8 bytes each.
	usualFiles = 1<<15 - 1
)

// acceptor deals new connections out to the loops in turn, which spreads a
// proxy's few long connections more evenly than the kernel's hashing would.
type acceptor struct {
	loop      *loop
	listeners []*listener
	files     uint64 // that the process may open
	limit     int64
	next      int
	paused    bool
}

type listener struct {
	config.Listener
	acceptor *acceptor
	fd       int
	forCalls bool
	// local is the address that every connection has, or nil if they differ.
	local []byte
	bound netip.AddrPort // of a TCP listener
}

// accepted is a connection on its way to a loop.
type accepted struct {
	fd       int
	listener *listener
	peer     netip.AddrPort
	refused  bool
}

// newAcceptor takes the HTTP listeners and, after them, those of the function port.
func newAcceptor(l *loop, fds []int, workers int) (*acceptor, error) {
	settings := l.icm.settings
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	a := &acceptor{loop: l, files: files.Cur}
	a.reserveFor(workers)
	go growFileTable(min(a.limit, usualFiles))
	for i, fd := range fds {
		ln := &listener{Listener: config.Listener{Address: l.icm.functions.Address}, acceptor: a, fd: fd, forCalls: i >= len(settings.Listeners)}
		if !ln.forCalls {
			ln.Listener = settings.Listeners[i]
		}
		if path, isUnix := ln.UnixPath(); isUnix {
			ln.local = []byte(path)
		} else if ln.bound = localAddress(fd); !ln.bound.Addr().IsUnspecified() {
			ln.local = ln.bound.AppendTo(nil)
		}
		a.listeners = append(a.listeners, ln)
	}
	return a, nil
}

// growFileTable spares the loops a pause in a rush of connections: each time that the kernel doubles
// the descriptor table of a process with threads, it waits for an RCU grace period.
func growFileTable(size int64) {
	if fd, err := unix.FcntlInt(uintptr(unix.Stdin), unix.F_DUPFD_CLOEXEC, int(size)); err == nil {
		unix.Close(fd)
	}
}

// reserveFor has connections leave descriptors for the links of every worker and its successors.
func (a *acceptor) reserveFor(workers int) {
	settings := a.loop.icm.settings
	a.limit = int64(ConnectionLimit(a.files, settings.MaxConnections, settings.Loops, workers))
}

// ConnectionLimit is http.max_connections, lowered to fit a limit of open files.
func ConnectionLimit(files uint64, wanted, loops, workers int) int {
	reserve := min(files/2, uint64(256+3*control.LinkFiles*loops*workers))
	return int(min(uint64(wanted), files-reserve))
}

func (a *acceptor) start() {
	for _, ln := range a.listeners {
		if err := a.loop.watchInput(ln.fd, ln); err != nil {
			slog.Error("cannot accept connections", "listener", ln.Address, "error", err)
		}
	}
}

func (a *acceptor) stop() {
	for _, ln := range a.listeners {
		a.loop.unwatch(ln.fd)
		closeSocket(ln.fd)
	}
	a.listeners = nil
}

// resume looks at the listeners again, since a pause swallowed their events.
func (a *acceptor) resume() {
	if a.paused {
		a.paused = false
		for _, ln := range a.listeners {
			a.loop.resumeLater(ln.fd)
		}
	}
}

func (ln *listener) ready(events) {
	a, m := ln.acceptor, ln.acceptor.loop.icm
	for range acceptsPerTurn {
		open := m.connections.Load()
		if open >= a.limit+min(maxRefusing, a.limit/4+1) {
			a.paused = true
			return
		}
		fd, peer, errno := accept(ln.fd)
		switch errno {
		case 0:
			m.connections.Add(1)
			a.deal(accepted{fd: fd, listener: ln, peer: peer, refused: open >= a.limit})
		case unix.EAGAIN:
			return
		case unix.ECONNABORTED, unix.EINTR:
		default:
			// Out of descriptors or memory. Clients wait in the backlog until a tick or a close.
			a.paused = true
			return
		}
	}
	a.loop.resumeLater(ln.fd)
}

func (a *acceptor) deal(arrival accepted) {
	loops := a.loop.icm.loops
	a.next = (a.next + 1) % len(loops)
	if to := loops[a.next]; to == a.loop {
		to.adopt(arrival)
	} else {
		to.deliver(func(m *mail) { m.accepted = append(m.accepted, arrival) })
	}
}

func (l *loop) adopt(a accepted) {
	l.count(counters.Accepted, 1)
	l.count(counters.Connections, 1)
	if a.listener.forCalls {
		l.adoptCaller(a)
		return
	}
	c := l.spareConns.get()
	*c = conn{socket: socket{loop: l, fd: a.fd, readable: true}, remote: c.remote[:0], local: c.local[:0]}
	local, followed := a.follow()
	if c.kernel = followed; a.peer.IsValid() {
		c.remote = a.peer.AppendTo(c.remote)
	} else {
		c.remote = append(c.remote, '@') // what net/http shows for the peer of a Unix socket
	}
	if a.listener.local != nil {
		c.local = append(c.local, a.listener.local...)
	} else {
		c.local = local.AppendTo(c.local)
	}
	if a.listener.ExpectsProxy(a.peer.Addr()) {
		c.phase = greeting
	}
	// A new socket is writable, so an event follows at once and starts the reading.
	if err := l.watchSocket(a.fd, c); err != nil {
		c.close()
	} else if a.refused {
		c.fail(http.StatusServiceUnavailable, "too many connections")
	}
}
