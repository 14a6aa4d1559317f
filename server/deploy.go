package server

import (
	"path/filepath"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/deploy/deployclient"
	"github.com/weft/weft/server/internal/executable"
	"github.com/weft/weft/server/internal/priority"
)

type (
	// Deployer asks central services for rollouts, and lists applications, releases and settings.
	Deployer = deployclient.Client
	// Rollout asks for a change of an application or of settings.
	Rollout = catalog.Request
	// RolloutKind is what a Rollout asks for.
	RolloutKind = catalog.Kind
	// RolloutEvent is a step of a rollout.
	RolloutEvent = catalog.Event
	// RolloutProgress is how far a rollout has come.
	RolloutProgress = catalog.Progress
	// AppStatus is a row of "weft apps".
	AppStatus = catalog.AppStatus
	// ReleaseStatus is a row of "weft releases".
	ReleaseStatus = catalog.ReleaseStatus
	// Binary is an application's program, open for a deploy.
	Binary = executable.File
)

// The kinds of a Rollout that need no binary.
const (
	Rollback  = catalog.Rollback
	Promote   = catalog.Promote
	StartApp  = catalog.Start
	StopApp   = catalog.Stop
	Undeploy  = catalog.Undeploy
	Configure = catalog.Configure
)

// YieldCPU lets the requests on this host go before the hashing and compressing of this process.
func YieldCPU() { priority.Background() }

// OpenBinary opens an application's program, or says why the file is none.
func OpenBinary(path string) (*Binary, error) { return executable.Open(path) }

// AppName returns the name that "weft up" would give a binary's application, with the settings of a file.
func AppName(settings Config, binary string) string {
	if filepath.Base(settings.App.Binary) != filepath.Base(binary) {
		settings.App.Name = ""
	}
	settings.App.Binary = binary
	_ = settings.Complete() // it names the application first, and the rest does not matter here
	return settings.App.Name
}

// SetRoutes adds an application's routes to a Rollout.
func SetRoutes(rollout *Rollout, routes []string) error {
	setting, err := config.NewSetting(config.Scope{App: rollout.App}, "app.routes", routes...)
	rollout.Set = append(rollout.Set, setting)
	return err
}
