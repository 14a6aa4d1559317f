package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
)

const (
	maxListeners = 64
	// maxProxyPeers and maxPathSize keep the ICM's settings within one control message.
	maxProxyPeers = 512
	maxPathSize   = 1024

	// The range of most durations.
	short = Duration(time.Millisecond)
	long  = Duration(30 * 24 * time.Hour)
)

// A default port is one of these plus the instance number.
const (
	centralPortBase  = 3200
	functionPortBase = 3300
	httpPortBase     = 8000
	adminPortBase    = 8100
)

var (
	validPath   = regexp.MustCompile(`^/[!"$->@-~]*$`) // as on the wire: visible ASCII, without # or ?
	notForNames = regexp.MustCompile(`^[^A-Za-z0-9]+|[^A-Za-z0-9._-]+`)
)

// Complete fills in the settings that follow from others, and checks them all.
func (c *Config) Complete() error {
	if c.App.Binary == "" {
		return errors.New("no application; run weft up ./BINARY, or set app.binary in " + DefaultFile)
	}
	if c.App.Name == "" {
		c.App.Name = nameFrom(filepath.Base(c.App.Binary), protocol.MaxPlainName, "app")
	}
	return c.CompleteWithoutApp()
}

func (c *Config) standardAddress(portBase int) string {
	return net.JoinHostPort(cmp.Or(c.Listen, "127.0.0.1"), strconv.Itoa(portBase+c.Number))
}

// StandardAdminAddress is the default of both central.admin_address and instance.admin_address.
func (c *Config) StandardAdminAddress() string { return c.standardAddress(adminPortBase) }

// NumberOfCentralPort returns NN for the port 32NN.
func NumberOfCentralPort(port string) (number int, standard bool) {
	n, _ := strconv.Atoi(port) // a service's name is no standard port
	return n - centralPortBase, n/100*100 == centralPortBase
}

// CompleteWithoutApp is Complete for central services that run alone, and for an instance without an application.
func (c *Config) CompleteWithoutApp() error {
	standard := c.standardAddress
	c.Instance.Name = cmp.Or(c.Instance.Name, defaultInstanceName(c.Number))
	if len(c.HTTP.Listeners) == 0 {
		c.HTTP.Listeners = []Listener{{Address: standard(httpPortBase)}}
	}
	c.Functions.Address = cmp.Or(c.Functions.Address, standard(functionPortBase))
	c.Central.Address = cmp.Or(c.Central.Address, standard(centralPortBase))
	c.Central.AdminAddress = cmp.Or(c.Central.AdminAddress, standard(adminPortBase))
	return c.check()
}

func (c *Config) check() error {
	h := &c.HTTP
	var name error
	if c.App.Name != "" {
		name = protocol.CheckPlainName("an application", c.App.Name)
	}
	return cmp.Or(
		within("number", c.Number, 0, 99),
		protocol.CheckPlainName("a system", cmp.Or(c.System, central.DefaultSystem)),
		checkHost("listen", c.Listen),
		c.Instance.check(),
		name,
		c.App.check(),
		c.Deploy.check(),
		c.Cache.check(),
		c.Telemetry.check(),
		checkTables("programs", c.Programs, maxPrograms, Program.check),
		within("http.loops", h.Loops, 1, 128),
		within("the number of http.listeners", len(h.Listeners), 1, maxListeners),
		within("http.drain_delay", h.DrainDelay, 0, long),
		within("http.max_connections", h.MaxConnections, 1, 1<<23),
		within("http.max_streams", h.MaxStreams, 0, 1<<23),
		within("http.max_header_bytes", h.MaxHeaderBytes, 1, 64<<20),
		within("http.queue_length", h.QueueLength, 0, 1<<23),
		within("http.header_timeout", h.HeaderTimeout, short, long),
		within("http.queue_timeout", h.QueueTimeout, short, long),
		within("http.body_timeout", h.BodyTimeout, short, long),
		within("http.reply_timeout", h.ReplyTimeout, short, long),
		within("http.send_timeout", h.SendTimeout, short, long),
		within("http.reload_grace", h.ReloadGrace, 0, long),
		within("http.idle_timeout", h.IdleTimeout, short, long),
		checkPath("http.liveness_path", h.LivenessPath),
		checkPath("http.readiness_path", h.ReadinessPath),
		h.check(),
		checkAddress("functions.address", c.Functions.Address),
		within("functions.max_buffered_bytes", c.Functions.MaxBufferedBytes, protocol.MaxCallHead+protocol.MaxCallPayload, 1<<40),
		c.Central.check(),
	)
}

func within[T cmp.Ordered](key string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %v; choose from %v to %v", key, value, least, most)
	}
	return nil
}

func checkPath(key, path string) error {
	if path != "" && !validPath.MatchString(path) {
		return fmt.Errorf(`%s is %q; write a path like "/healthz", or "" for none`, key, path)
	}
	return within("the length of "+key, len(path), 0, maxPathSize)
}

// checkTables checks the names in a table of tables, and has check look at each under its key.
func checkTables[T any](key string, tables map[string]T, most int, check func(T, string) error) error {
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if err := cmp.Or(protocol.CheckPlainName("an entry of "+key, name), check(tables[name], key+"."+JoinKey(name))); err != nil {
			return err
		}
	}
	return within("the number of "+key, len(tables), 0, most)
}

func checkVariables(key string, variables map[string]string) error {
	for name, value := range variables {
		if name == "" || strings.Contains(name, "=") {
			return fmt.Errorf(`%q in %s cannot name a variable; write NAME = "value"`, name, key)
		}
		if strings.Contains(name+value, "\x00") {
			return fmt.Errorf("%q in %s has a NUL, which no program can be given; remove it", name, key)
		}
	}
	return nil
}

func checkArguments(key string, arguments []string) error {
	if strings.Contains(strings.Join(arguments, ""), "\x00") {
		return fmt.Errorf("%s has a NUL, which no program can be given; remove it", key)
	}
	return nil
}

func (h *HTTP) check() error {
	if h.LivenessPath != "" && h.LivenessPath == h.ReadinessPath {
		return errors.New("http.liveness_path and http.readiness_path are the same; give each its own")
	}
	peers := 0
	for _, l := range h.Listeners {
		if err := l.check(); err != nil {
			return fmt.Errorf("listener %q: %w", l.Address, err)
		}
		peers += len(l.ProxyFrom)
	}
	return within("the number of entries in all proxy_from lists", peers, 0, maxProxyPeers)
}

func (l Listener) check() error {
	path, isUnix := l.UnixPath()
	if _, port, err := net.SplitHostPort(l.Address); isUnix && path == "" || !isUnix && (err != nil || port == "") {
		return errors.New(`write the address as "host:port", ":port" or "unix:PATH"`)
	}
	if _, err := l.Permissions(); err != nil || l.Mode != "" && !isUnix {
		return errors.New(`mode is for a Unix socket, and is written like "660"`)
	}
	for _, peers := range l.ProxyFrom {
		if peers.isUnix() != isUnix {
			return errors.New(`proxy_from takes addresses for a TCP listener, and ["unix"] for a Unix socket`)
		}
	}
	return nil
}

// Permissions returns who may open a Unix socket: by default its owner and group.
func (l Listener) Permissions() (fs.FileMode, error) {
	mode, err := strconv.ParseUint(cmp.Or(l.Mode, "660"), 8, 9)
	return fs.FileMode(mode), err
}
