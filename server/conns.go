package server

import (
	"log/slog"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/kernelwatch"
)

type (
	// ConnectionQuery chooses connections.
	ConnectionQuery = kernelwatch.Query
	// ConnectionListing is the answer to it.
	ConnectionListing = kernelwatch.Listing
	// Connection is a row of "weft conns".
	Connection = kernelwatch.Row
)

// The bounds of a ConnectionQuery.
const (
	DefaultListedConnections = kernelwatch.DefaultLimit
	MaxListedConnections     = kernelwatch.MaxLimit
)

// UnmeasuredConnection is the source of a Connection that has no figures.
const UnmeasuredConnection = kernelwatch.SourceNone

// inheritFilter takes the first message to an ICM or to central services, which serve without the filter if they must.
func inheritFilter(channel *control.Channel) error {
	filter, err := channel.Receive()
	if err != nil {
		return err
	}
	if err := kernelwatch.Inherit(filter.Files); err != nil {
		slog.Warn("kernel wait is not measured, as the table of connections cannot be mapped", "error", err)
	}
	return nil
}
