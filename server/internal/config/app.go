package config

import "time"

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
