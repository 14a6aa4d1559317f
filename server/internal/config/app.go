package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/schedule"
)

const (
	maxRoutes = 1024
	// maxEntries bounds each of an application's tables of tables.
	maxEntries = 256
	// leastMemory is less than any Go program needs, and catches a forgotten unit.
	leastMemory Size = 1 << 20
)

// App is an application and how its workers are supervised.
type App struct {
	Name   string            `toml:"name"`
	Binary string            `toml:"binary"`
	Args   []string          `toml:"args"`
	Env    map[string]string `toml:"env"`
	// Secrets maps a variable to the file that holds its value.
	Secrets map[string]string `toml:"secrets"`
	Routes  []Route           `toml:"routes"`
	// Instances are those that run it, or empty for all.
	Instances   []string `toml:"instances"`
	User        string   `toml:"user"`
	MemoryLimit Size     `toml:"memory_limit"` // of one worker; 0 for none
	Workers     int      `toml:"workers"`
	Slots       int      `toml:"slots"`
	ReadyPath   string   `toml:"ready_path"`

	// Listeners maps the name in an app.Listen to the address that replaces the program's.
	Listeners   map[string]string     `toml:"listeners"`
	DataSources map[string]DataSource `toml:"data_sources"`
	Queues      map[string]Queue      `toml:"queues"`
	Daemons     map[string]Daemon     `toml:"daemons"`

	StartTimeout    Duration `toml:"start_timeout"`
	HangTimeout     Duration `toml:"hang_timeout"`
	StreamGrace     Duration `toml:"stream_grace"`
	ShutdownTimeout Duration `toml:"shutdown_timeout"`
}

func defaultApp() App {
	return App{
		// More workers multiply a program's pools, limiters and timers.
		Workers: 1,
		// net/http has no such limit, and a long poll holds a slot.
		Slots:           16384,
		StartTimeout:    Duration(5 * time.Minute),
		HangTimeout:     Duration(30 * time.Second),
		StreamGrace:     Duration(10 * time.Second),
		ShutdownTimeout: Duration(30 * time.Second),
	}
}

func (a *App) check() error {
	for _, instance := range a.Instances {
		if err := protocol.CheckPlainName("an instance", instance); err != nil {
			return fmt.Errorf("app.instances: %w", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.Secrets)) {
		if a.Secrets[name] == "" {
			return fmt.Errorf("%q in app.secrets is empty; give the path of the file that holds the secret", name)
		}
	}
	return cmp.Or(
		within("app.workers", a.Workers, 1, 256),
		within("app.slots", a.Slots, 1, 1<<20),
		within("app.memory_limit", cmp.Or(a.MemoryLimit, leastMemory), leastMemory, 1<<50),
		within("the number of app.routes", len(a.Routes), 0, maxRoutes),
		within("app.start_timeout", a.StartTimeout, short, long),
		within("app.hang_timeout", a.HangTimeout, Duration(time.Second), long),
		within("app.stream_grace", a.StreamGrace, 0, long),
		within("app.shutdown_timeout", a.ShutdownTimeout, short, long),
		checkPath("app.ready_path", a.ReadyPath),
		checkArguments("app.args", a.Args),
		checkVariables("app.env", a.Env),
		checkVariables("app.secrets", a.Secrets),
		checkTables("app.listeners", a.Listeners, maxListeners, checkOwnListener),
		checkTables("app.data_sources", a.DataSources, maxEntries, DataSource.check),
		checkTables("app.queues", a.Queues, maxEntries, Queue.check),
		schedule.CheckAll(a.Name, Declarations(a.Queues)),
		checkTables("app.daemons", a.Daemons, maxEntries, Daemon.check),
	)
}

func checkOwnListener(address, key string) error {
	if err := (Listener{Address: address}).check(); err != nil {
		return fmt.Errorf("%s is %q; %w", key, address, err)
	}
	return nil
}
