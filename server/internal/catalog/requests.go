package catalog

import (
	"time"

	"github.com/weft/weft/server/internal/config"
)

// The functions that central services serve to commands. All take and return JSON, except for WriteChunk.
const (
	Begin  = "weft.rollout.begin"  // a Request, to a Reception
	Follow = "weft.rollout.follow" // a Cursor, to a Progress once there is news

	BeginUpload = "weft.upload.begin" // an Upload, to its ID
	WriteChunk  = "weft.upload.chunk" // what AppendChunk makes, to nothing
	EndUpload   = "weft.upload.end"   // an upload's ID, to the verified Binary

	ListApps     = "weft.apps"     // nothing, to a list of AppStatus
	ListReleases = "weft.releases" // an application's name, to a list of ReleaseStatus
	ListSettings = "weft.settings" // nothing, to the stored config.Settings
	ListValues   = "weft.values"   // a config.Scope, to a list of InstanceValues
)

// Kind is what a Request asks for.
type Kind string

// The kinds.
const (
	Deploy    Kind = "deploy"
	Rollback  Kind = "rollback"
	Promote   Kind = "promote"
	Start     Kind = "start"
	Stop      Kind = "stop"
	Undeploy  Kind = "undeploy"
	Configure Kind = "configure"
)

// Request asks for a rollout.
type Request struct {
	// ID is random. A request that is sent again takes effect once.
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// App is empty only for a change of settings that are not one application's.
	App string `json:"app"`
	// Timeout replaces deploy.ready_timeout.
	Timeout time.Duration `json:"timeout,omitzero"`

	Deployment Deployment `json:"deployment,omitzero"` // of Deploy
	To         int        `json:"to,omitzero"`         // of Rollback: a release, or 0 for the one before
	// Set and Unset are of Configure and Deploy. Their Scope.App is App. Unset ignores values.
	Set   []config.Setting `json:"set,omitzero"`
	Unset []config.Setting `json:"unset,omitzero"`
}

// Deployment is how a new release differs from the current one.
type Deployment struct {
	Digest        Digest            `json:"digest"`
	Args          []string          `json:"args,omitzero"` // nil keeps them, and an empty list clears them
	Env           map[string]string `json:"env,omitzero"`
	UnsetEnv      []string          `json:"unset_env,omitzero"`
	Create        bool              `json:"create,omitzero"`
	CanaryPercent int               `json:"canary_percent,omitzero"`
	// Offline makes it an offline deployment: Args and Env are whole, Create is implied, and
	// only what differs from the giver's last time takes effect. It needs the admin scope.
	Offline *Offline `json:"offline,omitzero"`
}

// Offline is who gives a binary, and what else they say of the application.
type Offline struct {
	// Giver is a plain name that stays the same across restarts, such as "up" or "drop".
	Giver string `json:"giver"`
	// Sole says that the giver has one application at a time, so an earlier one of another name is stopped.
	Sole bool `json:"sole,omitzero"`
	// Instance runs the one-time step. It is waited for if it has not joined yet.
	Instance string `json:"instance,omitzero"`
	// Settings replace the application's given ones.
	Settings []config.Setting `json:"settings,omitzero"`
}

// Reception is the answer to a Request. It has one of its fields.
type Reception struct {
	NeedsUpload bool `json:"needs_upload,omitzero"`
	// WaitFor names what is in the way, such as another deploy. The request should be sent again.
	WaitFor  string    `json:"wait_for,omitzero"`
	Progress *Progress `json:"progress,omitzero"`
}

// Cursor is how much of a request's Progress its sender has.
type Cursor struct {
	ID      string `json:"id"`
	Events  int    `json:"events"`
	Stalled bool   `json:"stalled,omitzero"`
}

// Progress is how far a request has come.
type Progress struct {
	App string `json:"app"`
	// Release is the one that the request leads to, if it concerns one.
	Release int     `json:"release,omitzero"`
	Events  []Event `json:"events"`
	// Stalled is why it cannot go on for now.
	Stalled string `json:"stalled,omitzero"`

	Ended bool `json:"ended,omitzero"`
	// Unchanged says that it needed no rollout.
	Unchanged bool `json:"unchanged,omitzero"`
	Failed    bool `json:"failed,omitzero"`
	// Result says how it ended. That of a failure has several lines if a worker wrote to stderr.
	Result string `json:"result,omitzero"`
}

// Event is a line for whoever follows a rollout.
type Event struct {
	Text    string `json:"text"`
	Warning bool   `json:"warning,omitzero"`
}

// Upload announces a binary.
type Upload struct {
	App    string `json:"app"`
	Digest Digest `json:"digest"`
	Size   int64  `json:"size"`
}

// InstanceValues is one instance's answer to Explain.
type InstanceValues struct {
	Instance string           `json:"instance"`
	Values   []config.Setting `json:"values"`
	Error    string           `json:"error,omitzero"`
}

// AppStatus is a row of "weft apps".
type AppStatus struct {
	Name string `json:"name"`
	// State is running, degraded, down or stopped.
	State string `json:"state"`
	// Release is 0 for a binary that only an instance has.
	Release       int           `json:"release"`
	Canary        int           `json:"canary,omitzero"`
	CanaryPercent int           `json:"canary_percent,omitzero"`
	Rollout       Kind          `json:"rollout,omitzero"` // the one that is running
	Routes        []string      `json:"routes"`
	Wanted        int           `json:"wanted"` // workers
	Serving       int           `json:"serving"`
	Instances     []AppInstance `json:"instances"`
}

// AppInstance is one release of an application on one instance.
type AppInstance struct {
	Instance string `json:"instance"`
	Release  int    `json:"release"`
	Wanted   int    `json:"wanted"`
	Serving  int    `json:"serving"`
	Problem  string `json:"problem,omitzero"`
}

// ReleaseStatus is a row of "weft releases".
type ReleaseStatus struct {
	Number int `json:"number"`
	// State is current, canary, deploying, previous (where a rollback leads), failed or old.
	State string `json:"state"`
	Binary
	Args    []string  `json:"args"`
	Env     []string  `json:"env"` // only the names
	Created time.Time `json:"created"`
	By      string    `json:"by"`
}
