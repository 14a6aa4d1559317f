package app

import (
	"context"
	"log"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/worker"
)

func ownDaemonHost(ctx context.Context) (self protocol.DaemonHost, duty control.DaemonDuty, err error) {
	if !worker.Supervised() {
		return daemonHostAlone(), duty, nil
	}
	credential, err := worker.Credential()
	if self.Instance = credential.Instance; err == nil {
		duty, _, err = worker.Ask[control.DaemonDuty](ctx, control.AskDaemonDuty, struct{}{})
	}
	return self, duty, err
}

// daemonFarewell returns the event that says why the worker drains.
func daemonFarewell(ctx context.Context) protocol.DaemonEventKind {
	if worker.Supervised() {
		if farewell, _, err := worker.Ask[protocol.DaemonEventKind](ctx, control.AskFarewell, struct{}{}); err == nil {
			return farewell
		}
	}
	return protocol.DaemonEventServerShutdown
}

func recycleWorker(reason string) {
	if log.Println("weft:", reason); worker.Supervised() {
		_, _, _ = worker.Ask[struct{}](context.Background(), control.AskRecycle, reason) // it is refused only if the worker is on its way out
	}
}
