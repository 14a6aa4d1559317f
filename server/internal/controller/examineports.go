package controller

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/doctor"
)

// wantedPorts lists those that the settings name, or once they are complete, all that a start opens.
func wantedPorts(parts Parts, settings config.Config) (all ports) {
	add := func(key, address string) {
		all = append(all, &port{key: key, setting: config.Listener{Address: address}})
	}
	if parts != CentralOnly {
		all = newPorts(settings)
		add("instance.agent_address", settings.Instance.AgentAddress)
		add(metricsPortKey, settings.Instance.AdminAddress)
	}
	if parts != InstanceOnly {
		add("central.address", settings.Central.Address)
		add("central.admin_address", settings.Central.AdminAddress)
	}
	return slices.DeleteFunc(all, func(p *port) bool { return p.setting.Address == "" })
}

// wholeAddress means the same in any working directory.
func wholeAddress(setting config.Listener) string {
	if path, isUnix := setting.UnixPath(); isUnix {
		path, _ = filepath.Abs(path) // fails only without a working directory
		return "unix:" + path
	}
	return setting.Address
}

// examinePorts holds them all at once, as a start does, and so finds two that collide.
func (e *examination) examinePorts(c circumstances, given, completed config.Config) {
	settings := completed
	if c.PID != 0 && !slices.ContainsFunc(given.Local, func(s config.Setting) bool { return s.Key == "number" }) {
		settings = given // its default ports follow from a number that only it may know
	}
	var own []string
	for _, running := range e.running {
		for _, address := range running.Addresses {
			own = append(own, portOrPath(address))
		}
	}
	if c.PID != 0 {
		e.Check(doctor.Ports, "open").Pass("%s", strings.Join(slices.DeleteFunc(slices.Clone(c.Addresses), func(a string) bool { return a == "" }), ", "))
	}
	sockets := map[string]bool{} // which are not opened
	for _, p := range wantedPorts(c.Parts, settings) {
		address := wholeAddress(p.setting)
		if portOf(address) == "0" || c.PID != 0 && slices.Contains(own, portOrPath(address)) {
			continue
		}
		var err error
		if path, isUnix := p.setting.UnixPath(); sockets[address] {
			err = unix.EADDRINUSE
		} else if isUnix {
			err, sockets[address] = mayListenAt(path), true
		} else if c.PID != 0 && !c.LowPorts && doctor.IsLowPort(portOf(address)) { // whatever this command may do
			err = unix.EACCES
		} else if p.listener, err = listen(p.setting); err == nil {
			defer p.close()
		} else if c.LowPorts && errors.Is(err, unix.EACCES) {
			e.Check(doctor.Ports, p.key).Pass("the controller may open %s, and only root can check that it is free", address)
			continue
		}
		if err != nil {
			e.Check(doctor.Ports, p.key).Judge(explainListenError(p.key, p.setting.Address, err), "", "")
			continue
		}
		number, _ := strconv.Atoi(portOf(p.hostPort())) // 0 for a Unix socket
		e.FreePort(p.key, p.setting.Address, number)
	}
}

func portOrPath(address string) string {
	if strings.HasPrefix(address, "unix:") {
		return address
	}
	return portOf(address)
}

// mayListenAt returns the error that listen would, but neither makes a socket nor removes a dead one.
func mayListenAt(path string) error {
	if len(path) >= len(unix.RawSockaddrUnix{}.Path) {
		return unix.EINVAL
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSocket {
		return unix.EADDRINUSE
	} else if err == nil {
		if conn, err := net.Dial("unix", path); err == nil {
			conn.Close()
			return unix.EADDRINUSE
		}
	}
	return doctor.MayCreateIn(filepath.Dir(path))
}
