package config

import (
	"cmp"
	"fmt"
	"time"
)

const maxPrograms = 64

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

func (d Deploy) check() error {
	return cmp.Or(
		within("deploy.max_release_size", d.MaxReleaseSize, 1<<20, 16<<30),
		// One serves, and one is there to roll back to.
		within("deploy.keep_releases", d.KeepReleases, 2, 1000),
		within("deploy.ready_timeout", d.ReadyTimeout, short, long),
		within("deploy.step_timeout", d.StepTimeout, short, long),
		within("deploy.probation", d.Probation, 0, Duration(time.Hour)),
	)
}

// Program is a process that an instance runs beside its ICM.
type Program struct {
	Command []string          `toml:"command"`
	Env     map[string]string `toml:"env"`
	User    string            `toml:"user"`
	// ReadyAddress, if given, must accept a connection before workers start.
	ReadyAddress string `toml:"ready_address"`
}

func (p Program) check(key string) error {
	if len(p.Command) == 0 || p.Command[0] == "" {
		return fmt.Errorf(`%s.command is missing; write it like ["/usr/bin/memcached", "-p", "11211"]`, key)
	}
	var address error
	if p.ReadyAddress != "" {
		address = checkOwnListener(p.ReadyAddress, key+".ready_address")
	}
	return cmp.Or(checkArguments(key+".command", p.Command), checkVariables(key+".env", p.Env), address)
}
