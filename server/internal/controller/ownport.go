package controller

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
)

const (
	maxOwnPorts     = 64 // of one application
	firstCommonPort = 1024
)

// ownPort is the socket of an app.Listen. It stays open while a place whose worker has asked for it is in use.
type ownPort struct {
	listener
	key   ownPortKey
	users map[*unit]string // with their names for it
}

// ownPortKey has a name only for port 0, so that a release may rename a listener and keep its socket.
type ownPortKey struct{ app, address, name string }

type ownPorts struct {
	opening sync.Mutex // a host name may take long to look up, so this is not the controller's
	open    []*ownPort // the controller's mutex guards it
}

// lendPort answers control.AskListener.
func (c *controller) lendPort(p *child, asked control.ListenerRequest) (files []int, err error) {
	c.ownPorts.opening.Lock()
	defer c.ownPorts.opening.Unlock()
	var key ownPortKey
	c.reading(func() {
		if key, err = ownPortFor(p.unit, asked); err == nil {
			files, err = c.shareOwnPort(p.unit, key, asked.Name)
		}
	})
	if err != nil || files != nil {
		return files, err
	}
	opened, err := listen(config.Listener{Address: key.address})
	if errors.Is(err, unix.EADDRINUSE) {
		c.reading(func() { err = c.explainTakenPort(key, asked.Name) })
		return nil, err
	} else if err != nil {
		return nil, explainListenError("app.listeners."+asked.Name, key.address, err)
	}
	c.locked(func() {
		c.log.Info("listening", "app", key.app, "listener", asked.Name, "at", opened.hostPort())
		c.ownPorts.open = append(c.ownPorts.open, &ownPort{opened, key, map[*unit]string{}})
		files, err = c.shareOwnPort(p.unit, key, asked.Name)
	})
	return files, err
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address) // the path, for a Unix socket
	return port
}

// explainTakenPort names the application that has the port, which the operator would look for in vain among the processes.
func (c *controller) explainTakenPort(key ownPortKey, name string) error {
	i := slices.IndexFunc(c.ownPorts.open, func(port *ownPort) bool { return portOf(port.hostPort()) == portOf(key.address) })
	if i < 0 {
		return fmt.Errorf("%s is already in use; stop what uses it, or give this instance another address in app.listeners.%s", key.address, name)
	}
	holder := c.ownPorts.open[i].key
	if holder.app != key.app {
		return fmt.Errorf("%s is already in use by the application %s; choose another address in app.listeners.%s", key.address, holder.app, name)
	}
	return fmt.Errorf("%s is already in use by this application, as %s; to keep the port and change the host, run weft stop %s first",
		key.address, holder.address, key.app)
}

func ownPortFor(u *unit, asked control.ListenerRequest) (key ownPortKey, err error) {
	if u.app == nil {
		return key, fmt.Errorf("%s is not a worker", u.name)
	}
	configured := u.recipe.settings.Listeners[asked.Name]
	key = ownPortKey{app: u.app.name, address: cmp.Or(configured, asked.Address)}
	var port uint64
	path, isUnix := config.Listener{Address: key.address}.UnixPath()
	if !isUnix || path == "" {
		_, digits, _ := net.SplitHostPort(key.address) // empty if it is malformed
		if port, err = strconv.ParseUint(digits, 10, 16); err != nil {
			return key, fmt.Errorf(`%.200q is not an address; write "host:port", ":port" or "unix:PATH"`, key.address)
		} else if port == 0 {
			key.name = asked.Name
			return key, nil
		}
	}
	if user := u.recipe.settings.User; user != "" && configured == "" && port < firstCommonPort {
		// The controller opens it with rights that the application was not given.
		return key, fmt.Errorf("the application runs as %s, so only app.listeners.%s can give it a Unix socket or a port below %d", user, asked.Name, firstCommonPort)
	}
	return key, nil
}

// shareOwnPort returns no files and no error if the port is yet to be opened.
func (c *controller) shareOwnPort(u *unit, key ownPortKey, name string) ([]int, error) {
	var found *ownPort
	others := 0
	for _, port := range c.ownPorts.open {
		if port.key == key {
			found = port
		} else if port.key.app == key.app {
			others++
		}
	}
	switch {
	case found == nil && others >= maxOwnPorts:
		return nil, fmt.Errorf("the application has %d listeners, which is the limit", others)
	case found == nil:
		return nil, nil
	case cmp.Or(found.users[u], name) != name:
		return nil, fmt.Errorf("%s is the address of the listener %s", key.address, found.users[u])
	}
	for _, port := range c.ownPorts.open {
		if port.users[u] == name {
			delete(port.users, u) // an earlier worker in this place may have chosen another address
		}
	}
	found.users[u] = name
	fd, err := unix.FcntlInt(uintptr(found.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return []int{fd}, nil
}

// followOwnPorts closes those that nothing uses any more.
func (c *controller) followOwnPorts() {
	c.ownPorts.open = slices.DeleteFunc(c.ownPorts.open, func(port *ownPort) bool {
		maps.DeleteFunc(port.users, func(u *unit, _ string) bool { return !c.needsOwnPorts(u) })
		if len(port.users) > 0 {
			return false
		}
		port.close()
		c.log.Info("no longer listening", "app", port.key.app, "at", port.hostPort())
		return true
	})
}

// needsOwnPorts also holds while a replaced worker drains, for a successor that listens late.
func (c *controller) needsOwnPorts(u *unit) bool {
	return !c.unwanted(u) || slices.ContainsFunc(c.children, func(p *child) bool {
		return p.unit == u && !p.exited && (p.wanted() || !c.halted && !u.app.target.stopped)
	})
}
