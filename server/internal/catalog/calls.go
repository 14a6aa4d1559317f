package catalog

import (
	"time"

	"github.com/weft/weft/server/internal/config"
)

// VersionPush names the push, a decimal Description.Version, upon which an instance that has a lower one calls Describe.
const VersionPush = "weft.catalog"

// The functions that central services serve to instances. All take and return JSON, except for the chunk.
const (
	Describe = "weft.describe" // an instance's name, to its Description
	// DescribeStart is Describe for an instance that has no workers yet. It leaves out what a rollout may still undo.
	DescribeStart = "weft.describe.start"
	ReadChunk     = "weft.binary.chunk" // a ChunkAddress, to the bytes of a zstd frame
)

// The functions that controllers serve to central services.
const (
	// Prepare has the instance fetch and verify a binary, and refuses one that cannot run there.
	Prepare = "weft.prepare" // a Binary, to nothing
	// RunStep returns when the release's one-time step has ended. Its error holds the stderr.
	RunStep = "weft.step" // a Step, to nothing
	// Apply returns when the instance serves as described; old workers may still drain. If it
	// fails, or its context ends, the old workers serve on. Its error holds the stderr.
	Apply = "weft.apply" // a Change, to an Outcome
	// Report lists the instance's applications.
	Report = "weft.report" // nothing, to a list of Running
	// Explain lists the values in force, and where each comes from.
	Explain = "weft.explain" // an application's name or "", to a list of config.Setting
)

// ChunkAddress is one frame of a binary.
type ChunkAddress struct {
	Digest Digest `json:"digest"`
	Index  int    `json:"index"`
}

// Step asks for the one-time step of a release.
type Step struct {
	Application Application      `json:"application"` // with that release
	Settings    []config.Setting `json:"settings"`
	Timeout     time.Duration    `json:"timeout"`
}

// Change is a new Description, and the part of it to wait for.
type Change struct {
	Description Description   `json:"description"`
	App         string        `json:"app"` // empty for the ICM and all applications
	Timeout     time.Duration `json:"timeout"`
}

// Outcome is how an instance took a Change.
type Outcome struct {
	// Aside says that it runs no deployed release of the application, as when it has a binary of its own.
	Aside bool `json:"aside,omitzero"`
	// Skipped is why no worker was started, such as "is stopped" or "is starting".
	Skipped string `json:"skipped,omitzero"`
	// Warnings are about settings that are in force but may be mistaken.
	Warnings []string `json:"warnings,omitzero"`
	// DaemonClasses are those of the application's workers. It is nil if none of them serves.
	DaemonClasses []string `json:"daemon_classes,omitzero"`
}

// Running is one release of one application on one instance.
type Running struct {
	App     string `json:"app"`
	Release int    `json:"release"`
	Wanted  int    `json:"wanted"` // workers
	Serving int    `json:"serving"`
	// Failures counts its workers that have ended unasked since it was applied. Problem is the latest's reason and stderr.
	Failures int    `json:"failures"`
	Problem  string `json:"problem,omitzero"`
}
