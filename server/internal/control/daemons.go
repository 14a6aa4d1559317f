package control

import "github.com/weft/weft/protocol"

// The questions of a worker that has daemon classes.
const (
	// AskDaemonDuty is answered with a DaemonDuty.
	AskDaemonDuty = "daemons.duty"
	// AskFarewell is answered with the protocol.DaemonEventKind that says why the worker drains.
	AskFarewell = "daemons.farewell"
	// AskRecycle asks for a successor, for the reason in its input.
	AskRecycle = "daemons.recycle"
)

// DaemonDuty says which daemons a worker is to run.
type DaemonDuty struct {
	Canary     bool                       `json:"canary"`     // none, since the release may yet be withdrawn
	Autostarts []protocol.DaemonAutostart `json:"autostarts"` // those of app.daemons
}
