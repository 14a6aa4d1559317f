package central

import (
	"context"
	"errors"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/store"
)

// unavailableIfAway tells the caller of a function that it is worth another try.
func unavailableIfAway(err error) error {
	if errors.Is(err, store.ErrUnavailable) {
		return protocol.NotRun(protocol.CallUnavailable, "%v", err)
	}
	return err
}

// reading is client.JSON for a function that reads the database.
func reading[In, Out any](read func(context.Context, In) (Out, error)) client.Function {
	return client.JSON(func(ctx context.Context, in In) (Out, error) {
		out, err := read(ctx, in)
		return out, unavailableIfAway(err)
	})
}
