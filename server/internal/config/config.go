// Package config is the settings of a system: their defaults, the reasons
// for them, and how weft.toml is read and checked.
package config

import (
	"runtime"
	"time"
)

// Config is everything that weft.toml can hold.
type Config struct {
	Dir       string             `toml:"dir"`
	Number    int                `toml:"number"`
	System    string             `toml:"system"` // empty for the default, or for whichever system an instance joins
	Listen    string             `toml:"listen"` // the host of every port that is given no address
	Instance  Instance           `toml:"instance"`
	App       App                `toml:"app"`
	HTTP      HTTP               `toml:"http"`
	Functions Functions          `toml:"functions"`
	Central   Central            `toml:"central"`
	Deploy    Deploy             `toml:"deploy"`
	Cache     Cache              `toml:"cache"`
	Telemetry Telemetry          `toml:"telemetry"`
	Programs  map[string]Program `toml:"programs"`

	// Local is what the file, the environment and the flags said, in that order.
	Local []Setting `toml:"-"`
}

// HTTP is the settings of the ICM.
type HTTP struct {
	Listeners []Listener `toml:"listeners"`
	Loops     int        `toml:"loops"`
	IOUring   bool       `toml:"io_uring"`

	LivenessPath  string   `toml:"liveness_path"`
	ReadinessPath string   `toml:"readiness_path"`
	DrainDelay    Duration `toml:"drain_delay"`
	ReloadGrace   Duration `toml:"reload_grace"`
	AccessLog     string   `toml:"access_log"`

	MaxConnections int `toml:"max_connections"`
	MaxStreams     int `toml:"max_streams"`
	MaxHeaderBytes int `toml:"max_header_bytes"`
	QueueLength    int `toml:"queue_length"`

	HeaderTimeout Duration `toml:"header_timeout"`
	QueueTimeout  Duration `toml:"queue_timeout"`
	BodyTimeout   Duration `toml:"body_timeout"`
	ReplyTimeout  Duration `toml:"reply_timeout"`
	SendTimeout   Duration `toml:"send_timeout"`
	IdleTimeout   Duration `toml:"idle_timeout"`
}

// Functions is the settings of the ICM's function port. Calls share the slots, queue and timeouts of HTTP.
type Functions struct {
	Address          string `toml:"address"`
	MaxBufferedBytes int    `toml:"max_buffered_bytes"`
}

// Default returns the settings that apply where nothing else is said.
func Default() Config {
	return Config{
		Dir:     ".weft",
		Central: defaultCentral(),
		// Outlasts a reboot of the host of central services.
		Instance: Instance{JoinTimeout: Duration(5 * time.Minute)},
		// Holds 64 calls of the largest size.
		Functions: Functions{MaxBufferedBytes: 1 << 30},
		App:       defaultApp(),
		Deploy:    defaultDeploy(),
		Cache:     defaultCache(),
		Telemetry: defaultTelemetry(),
		HTTP: HTTP{
			// Even for an empty handler, workers need about as much CPU as the ICM.
			Loops:          min(max(runtime.GOMAXPROCS(0)/2, 1), 16),
			IOUring:        true,
			LivenessPath:   "/_weft/live",
			ReadinessPath:  "/_weft/ready",
			ReloadGrace:    Duration(time.Hour), // as long as a handler may take to reply
			MaxConnections: 200_000,
			MaxStreams:     100_000,
			MaxHeaderBytes: 1 << 20, // as in net/http
			// Holds a request from each of 10,000 connections while a worker restarts.
			QueueLength:   16384,
			HeaderTimeout: Duration(time.Minute),
			QueueTimeout:  Duration(30 * time.Second),
			BodyTimeout:   Duration(5 * time.Minute),
			ReplyTimeout:  Duration(time.Hour),
			SendTimeout:   Duration(5 * time.Minute),
			// Longer than a proxy keeps a pooled connection, so the proxy closes first.
			IdleTimeout: Duration(15 * time.Minute),
		},
	}
}
