// Package orders is what the admin API shares with the functions through which central services reach
// controllers. Package controller serves those, and defines the rows that they return.
package orders

import "time"

// The functions. All take and return JSON.
const (
	Processes = "weft.processes"        // nothing, to a list of controller.Status
	Instances = "weft.instances"        // nothing, to a list of controller.InstanceStatus
	Command   = "weft.instance.command" // a controller.Command, to nothing
	Queues    = "weft.queues"           // a controller.Oversight, to a list of controller.Overseen
	Caches    = "weft.caches"           // the same
	Snapshot  = "weft.snapshot"         // the same
	Ask       = "weft.oversee"          // the same, for any action

	Connections = "weft.conns"   // a kernelwatch.Query, to a kernelwatch.Listing
	Cluster     = "weft.cluster" // nothing, to a list of the members of central services

	Oversee = "weft.oversee.order" // an Order, to an Outcome
	Resize  = "weft.queue.resize"  // a QueueSize, to the result of each rollout
	Restart = "weft.restart"       // a Process, to the names of those that were replaced
)

// The actions of an Order, named as their commands are.
const (
	Hold        = "queue hold"
	Release     = "queue release"
	ClearCaches = "caches clear"
	Slow        = "slow"
)

// Order is for a queue or for caches. It has the JSON of a controller.Oversight, and in part of a controller.Command.
type Order struct {
	Action   string        `json:"action"`
	Instance string        `json:"instance,omitzero"` // empty for all
	Target   string        `json:"target,omitzero"`
	Hold     string        `json:"hold,omitzero"`
	Timeout  time.Duration `json:"timeout,omitzero"`
}

// Outcome names the instances that have obeyed an Order, and those that are down and have missed it.
type Outcome struct {
	Instances []string `json:"instances"`
	Missed    []string `json:"missed"`
}

// QueueSize changes the limits of a queue. An empty App or Instance stands for all that have it.
type QueueSize struct {
	Queue    string            `json:"queue"`
	App      string            `json:"app"`
	Instance string            `json:"instance"`
	Values   map[string]string `json:"values"` // by key below app.queues.NAME
}

// Process names a row of "weft ps", or an application.
type Process struct {
	Instance string `json:"instance"`
	Name     string `json:"name"`
}

// CentralProcess is the name of the process of central services.
const CentralProcess = "central"
