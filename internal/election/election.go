// Package election has what central services and the benchmarks of their peers must agree on.
package election

import "time"

// DefaultTimeout is the default of central.election_timeout.
const DefaultTimeout = 500 * time.Millisecond
