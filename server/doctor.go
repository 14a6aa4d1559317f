package server

import (
	"context"

	"github.com/weft/weft/server/internal/controller"
	"github.com/weft/weft/server/internal/doctor"
)

// Finding is a row of "weft doctor".
type Finding = doctor.Finding

// The levels of a Finding that is not OK.
const (
	FindingWarning = doctor.Warning
	FindingFailure = doctor.Failure
)

// Examine checks what Up needs, and changes nothing. unreadable is the error of LoadConfig.
func Examine(ctx context.Context, options UpOptions, unreadable error) []Finding {
	return controller.Examine(ctx, options, unreadable)
}
