package server

import (
	"github.com/weft/weft/server/internal/controller"
	"github.com/weft/weft/server/internal/diagnose"
	"github.com/weft/weft/server/internal/loghistory"
	"github.com/weft/weft/server/internal/logline"
)

type (
	// Observation is a look into the processes of one controller.
	Observation = controller.Observation
	// Observed is the answer to one.
	Observed = controller.Observed
	// LevelStatus is a row of "weft log-level".
	LevelStatus = controller.LevelStatus
	// LogLine is a line of "weft logs".
	LogLine = loghistory.Line
	// LogRecord is its text, taken apart.
	LogRecord = logline.Record
	// ProfileKind is what "weft debug" fetches.
	ProfileKind = diagnose.Kind
)

// The actions of an Observation.
const (
	ActionLogs     = controller.ActionLogs
	ActionDebug    = controller.ActionDebug
	ActionLogLevel = controller.ActionLogLevel
)

// The kinds of profile that need more than their name.
const (
	ProfileStacks = diagnose.Stacks
	ProfileCPU    = diagnose.CPU
)

// StateUnreachable is that of a ProcessStatus whose controller does not answer.
const StateUnreachable = controller.StateUnreachable

// ParseLogLine finds the level and the attributes in a line.
func ParseLogLine(text string) LogRecord { return logline.Parse(text) }

// CheckLogLevel refuses what is not the name of a level.
func CheckLogLevel(name string) error {
	_, err := diagnose.ParseLevel(name)
	return err
}

// SelectsProcess reports whether a name is that of a process or of its application, or is empty.
func SelectsProcess(name, process string) bool { return loghistory.Selects(name, process) }
