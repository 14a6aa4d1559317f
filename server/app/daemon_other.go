//go:build !linux

package app

import (
	"context"
	"log"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
)

func ownDaemonHost(context.Context) (protocol.DaemonHost, control.DaemonDuty, error) {
	return daemonHostAlone(), control.DaemonDuty{}, nil
}

func daemonFarewell(context.Context) protocol.DaemonEventKind {
	return protocol.DaemonEventServerShutdown
}

func recycleWorker(reason string) { log.Println("weft:", reason) }
