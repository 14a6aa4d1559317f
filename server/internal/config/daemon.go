package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/daemon/dispatch"
)

// The values of Daemon.Per.
const (
	perSystem   = "system"
	perInstance = "instance"
)

// Daemon is one that starts by itself. The key of its table is its name.
type Daemon struct {
	Class  string            `toml:"class"`
	Per    string            `toml:"per"` // empty for one in the system
	Params map[string]string `toml:"params"`
}

// Autostart returns the daemon as a worker describes it to central services.
func (d Daemon) Autostart(name string) (protocol.DaemonAutostart, error) {
	var params pcp.Message
	for _, field := range slices.Sorted(maps.Keys(d.Params)) {
		params.Fields = append(params.Fields, pcp.Field{Name: field, Value: d.Params[field]})
	}
	text, err := params.Marshal()
	return protocol.DaemonAutostart{Class: d.Class, Name: name, PerInstance: d.Per == perInstance, Params: text}, err
}

// check is given the table's key, such as "app.daemons.billing".
func (d Daemon) check(key string) error {
	if d.Class == "" {
		return fmt.Errorf("%s.class is missing; name a class that the application registers", key)
	}
	if d.Per != "" && d.Per != perSystem && d.Per != perInstance {
		return fmt.Errorf("%s.per is %q; use %q or %q", key, d.Per, perSystem, perInstance)
	}
	autostart, err := d.Autostart(key)
	if err == nil {
		err = autostart.Check()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// DaemonLimits returns the limits of a system's daemons.
func (c Central) DaemonLimits() dispatch.Limits {
	return dispatch.Limits{Daemons: c.MaxDaemons, Mailbox: c.MaxMailbox, Bytes: int64(c.MaxDaemonMemory)}
}
