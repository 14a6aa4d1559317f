package server

import (
	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/adminapi"
)

// NewDaemonMessage returns a message in the JSON form that the HTTP API and the commands share.
func NewDaemonMessage(m pcp.Message) adminapi.Message { return adminapi.NewMessage(m) }

// NewDaemonDetails does the same for all about a daemon.
func NewDaemonDetails(d client.DaemonDetails) adminapi.DaemonDetails {
	return adminapi.NewDaemonDetails(d)
}

// NewParkedMessage does the same for a parked message.
func NewParkedMessage(p client.ParkedMessage) adminapi.ParkedMessage {
	return adminapi.NewParkedMessage(p)
}
