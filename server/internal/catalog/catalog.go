// Package catalog is what the system database says that instances should run,
// and the calls with which central services and controllers settle that. It has no I/O.
package catalog

import (
	"slices"
	"time"

	"github.com/weft/weft/server/internal/config"
)

// Digest is the SHA-256 of a binary, in lower-case hex.
type Digest string

// ChunkSize is how much of a binary one zstd frame holds. Binaries are uploaded, stored and fetched as those frames.
const ChunkSize = 1 << 20

// Binary is a program in the system database.
type Binary struct {
	Digest  Digest `json:"digest"`
	Size    int64  `json:"size"`
	Arch    string `json:"arch"` // its GOARCH
	HasStep bool   `json:"has_step"`
}

// Chunks returns the number of its frames.
func (b Binary) Chunks() int { return int((b.Size + ChunkSize - 1) / ChunkSize) }

// Release is one immutable version of an application.
type Release struct {
	// Number counts an application's releases from 1. It is 0 for a binary that only its instance has.
	Number  int               `json:"number"`
	Binary  Binary            `json:"binary"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
	Created time.Time         `json:"created"`
	By      string            `json:"by"` // the name of a token
}

// Application is what one instance should run of it.
type Application struct {
	Name    string  `json:"name"`
	Release Release `json:"release"`
	// Canary gets CanaryPercent of the requests.
	Canary        *Release `json:"canary,omitzero"`
	CanaryPercent int      `json:"canary_percent,omitzero"`
	Stopped       bool     `json:"stopped,omitzero"`
	// Default gives it the route "/" while it has no other. The system's first application has it.
	Default bool `json:"default,omitzero"`
	// Candidate is set while a rollout may still undo this entry. An instance is never behind for want of one, and saves none.
	Candidate bool `json:"candidate,omitzero"`
}

// Description is the instance description: all that one instance should run. It is kept on the
// instance's disk, so its JSON is a stored format.
type Description struct {
	// Version rises with every change, also across restarts of central services. An instance
	// ignores a lower one than it has had since it last joined.
	Version uint64 `json:"version"`
	// Applications are all of the system's. Their app.instances say which run here.
	Applications []Application `json:"applications"`
	// Settings are the stored ones whose scope covers the instance.
	Settings []config.Setting `json:"settings"`
}

// App returns the settings with which a release of an application runs on an instance whose own settings are local.
func (d Description) App(local config.Config, application Application, release Release) (config.App, error) {
	app, err := local.ForApp(application.Name, release.Args, release.Env, d.Settings)
	if application.Default && len(app.Routes) == 0 {
		app.Routes = []config.Route{{}}
	}
	return app, err
}

// Explain lists the values in force for an application, or for the instance if name is empty, each with its source.
// An application that does not run here has none.
func (d Description) Explain(local config.Config, name string) ([]config.Setting, error) {
	var application Application
	if i := slices.IndexFunc(d.Applications, func(a Application) bool { return a.Name == name }); i >= 0 {
		application = d.Applications[i]
	} else if name != "" {
		return nil, nil
	}
	values, err := local.Explain(name, application.Release.Args, application.Release.Env, d.Settings)
	for i, s := range values {
		if application.Default && s.Key == "app.routes" && s.Value == "[]" {
			values[i] = config.Setting{Key: s.Key, Value: "['/']", Source: config.FromDefault}
		}
	}
	return values, err
}
