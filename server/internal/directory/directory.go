// Package directory is what an ICM knows of the system around it. Its
// controller sends a whole Directory at each change, and the last one stands
// while central services are away.
package directory

import (
	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/schedule"
)

// Directory is the Settings of a control.Directory message.
type Directory struct {
	System   string `json:"system"`
	Instance string `json:"instance"`
	Drained  bool   `json:"drained"`
	// Vacant says that no worker has run for longer than a restart takes.
	Vacant bool                 `json:"vacant"`
	Keys   credentials.CallKeys `json:"keys"`
	// Behind says that the instance lacks a release or setting that the system has, which fails its readiness.
	Behind bool `json:"behind"`
	// Applications are those of this instance.
	Applications []Application `json:"applications"`
	// Holds are the queues that an operator has stopped, by name.
	Holds map[string]admission.Hold `json:"holds"`
	// Workers is how many they have in all, for whose links the ICM keeps descriptors free.
	Workers int `json:"workers"`
	// Others are the other instances.
	Others []Instance `json:"others"`
}

// Application says which requests are an application's, and how they wait.
type Application struct {
	Name    string                  `json:"name"`
	Routes  []config.Route          `json:"routes"`
	Queues  map[string]config.Queue `json:"queues"`
	Stopped bool                    `json:"stopped"`
	// Canary are the workers, by Peer, that get CanaryPercent of its requests. The others get the rest.
	Canary        []int `json:"canary"`
	CanaryPercent int   `json:"canary_percent"`
}

// Scheduled returns the application as a scheduler takes it.
func (a Application) Scheduled() schedule.Application {
	return schedule.Application{
		Name: a.Name, Routes: a.Routes, Queues: config.Declarations(a.Queues), Stopped: a.Stopped, Canary: a.Canary, CanaryPercent: a.CanaryPercent,
	}
}

// Instance is where calls can go that this instance does not serve.
type Instance struct {
	Name    string `json:"name"`
	Address string `json:"address"` // of its function port; empty if callers cannot reach that
	// Obstacle is why it takes no calls, such as "is drained", or empty.
	Obstacle  string   `json:"obstacle,omitempty"`
	Functions []string `json:"functions"`
	Load      int      `json:"load"` // the lower, the better
}
