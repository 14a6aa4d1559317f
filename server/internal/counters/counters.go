// Package counters names the columns of the tables that the ICM and the workers
// keep in shared memory. The numbers are part of the contract between a
// controller and an application built with another version: only append.
package counters

// The ICM has a row for each event loop. A worker has one row, and uses the
// first four columns and Calls.
const (
	Heartbeat = iota // rises while the process is making progress
	Requests
	Active
	Panics
	Connections
	Accepted
	Queued
	Streams
	Refused
	Malformed
	TimedOut
	BadGateway
	Resent
	LogLinesDropped
	Calls
	Unrouted
	QueueLoad // what schedule.Scheduler.Tick returns, in the first row
)

// ICM maps the names shown to operators to the ICM's columns.
var ICM = map[string]int{
	"requests":          Requests,
	"calls":             Calls,
	"active":            Active,
	"connections":       Connections,
	"accepted":          Accepted,
	"queued":            Queued,
	"streams":           Streams,
	"refused":           Refused,
	"unrouted":          Unrouted,
	"malformed":         Malformed,
	"timed_out":         TimedOut,
	"bad_gateway":       BadGateway,
	"resent":            Resent,
	"log_lines_dropped": LogLinesDropped,
}

// Worker maps the names shown to operators to a worker's columns.
var Worker = map[string]int{
	"requests": Requests,
	"active":   Active,
	"panics":   Panics,
	"calls":    Calls,
}
