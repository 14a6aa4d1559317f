package store

import (
	"context"
	"slices"
)

// Version is that of the present schema.
var Version = len(migrations)

// Tables are those that a backup covers.
var Tables = tablesOf(migrations)

// OpenLater opens a database as a later release with one more migration would.
func OpenLater(ctx context.Context, at Location, step string) (*Store, error) {
	return open(ctx, at, append(slices.Clip(migrations), step))
}
