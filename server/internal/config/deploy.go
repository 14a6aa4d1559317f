package config

import "time"

// Deploy is how releases come into the system and how long they stay.
type Deploy struct {
	// DropDir holds binaries for offline deployment. Empty means "drop" in the state directory.
	DropDir        string `toml:"drop_dir"`
	MaxReleaseSize Size   `toml:"max_release_size"`
	KeepReleases   int    `toml:"keep_releases"` // of each application
	// ReadyTimeout is how long new workers get on one instance while old ones serve.
	ReadyTimeout Duration `toml:"ready_timeout"`
	StepTimeout  Duration `toml:"step_timeout"`
	// Probation is how long after the first instance's switch a worker's end still fails a deploy.
	Probation Duration `toml:"probation"`
}

func defaultDeploy() Deploy {
	return Deploy{
		MaxReleaseSize: 1 << 30, KeepReleases: 10,
		ReadyTimeout: Duration(time.Minute), StepTimeout: Duration(time.Hour), Probation: Duration(time.Second),
	}
}

// Program is a process that an instance runs beside its ICM.
type Program struct {
	Command []string          `toml:"command"`
	Env     map[string]string `toml:"env"`
	User    string            `toml:"user"`
	// ReadyAddress, if given, must accept a connection before workers start.
	ReadyAddress string `toml:"ready_address"`
}
