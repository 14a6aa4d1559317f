package controller

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/config"
)

// listener is a socket that stays open while ICMs come and go.
type listener struct {
	fd   int
	url  string
	path string // of a Unix socket
}

func (l listener) close() {
	unix.Close(l.fd)
	if l.path != "" {
		os.Remove(l.path)
	}
}

func (l listener) hostPort() string { return strings.TrimPrefix(l.url, "http://") }

// withPort gives "host:port" the listener's port, so that port 0 stays the port that it became.
func (l listener) withPort(address string) string {
	host, _, _ := net.SplitHostPort(address) // both have been checked
	_, port, _ := net.SplitHostPort(l.hostPort())
	return net.JoinHostPort(host, port)
}

func listen(setting config.Listener) (l listener, err error) {
	network, address := "tcp", setting.Address
	prepare := prepareTCP
	if path, isUnix := setting.UnixPath(); isUnix {
		// The file gets the socket's mode, so it is closed to others until the Chmod below.
		network, address, l.path, prepare = "unix", path, path, func(fd int) error { return unix.Fchmod(fd, 0o600) }
		removeDeadSocket(path)
	}
	options := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error { return withFD(socket, prepare) }}
	options.SetMultipathTCP(false) // it costs time on every connection, and refuses socket filters
	opened, err := options.Listen(context.Background(), network, address)
	if err != nil {
		return l, err
	}
	defer opened.Close()
	l.url = "http://" + opened.Addr().String()
	if socket, isUnix := opened.(*net.UnixListener); isUnix {
		mode, _ := setting.Permissions() // checked with the configuration
		if err := os.Chmod(address, mode); err != nil {
			return l, err
		}
		socket.SetUnlinkOnClose(false)
		l.url = setting.Address
	}
	// Listener.File would make the socket blocking, for the ICM too.
	raw, err := opened.(syscall.Conn).SyscallConn()
	if err != nil {
		return l, err
	}
	err = withFD(raw, func(fd int) (err error) {
		l.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	return l, err
}

func withFD(socket syscall.RawConn, use func(fd int) error) error {
	var useErr error
	return errors.Join(socket.Control(func(fd uintptr) { useErr = use(int(fd)) }), useErr)
}

// prepareTCP sets what net/http sets on each connection. Accepted sockets inherit it.
func prepareTCP(fd int) error {
	const probeSeconds = 15
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, probeSeconds),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, probeSeconds),
	)
}

// removeDeadSocket removes a socket that nothing listens on, and no other file.
func removeDeadSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if conn, err := net.Dial("unix", path); err == nil {
		conn.Close()
	} else if errors.Is(err, unix.ECONNREFUSED) {
		os.Remove(path)
	}
}

var errInUse = errors.New("already in use")

func explainListenError(key, address string, err error) error {
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return fmt.Errorf("%s is %w; stop what uses it, or choose another --number or address in %s", address, errInUse, key)
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("no permission to listen on %s; choose a port from 1024 up or give Weft CAP_NET_BIND_SERVICE, or choose a directory that it may write", address)
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return fmt.Errorf("%s is not an address of this host; correct it in %s or --listen", address, key)
	case errors.Is(err, unix.EINVAL) && strings.HasPrefix(address, "unix:"):
		return fmt.Errorf("cannot listen on %s; the path of a Unix socket may have at most 107 bytes", address)
	}
	return fmt.Errorf("cannot listen on %s: %w; correct it in %s", address, err, key)
}
