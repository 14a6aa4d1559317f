package server

import (
	"os"

	"github.com/weft/weft/server/internal/controller"
	"github.com/weft/weft/server/internal/formats"
)

type (
	// ReloadOrder is what "weft reload" asks for.
	ReloadOrder = controller.ReloadOrder
	// Reloaded is what a reload has done.
	Reloaded = controller.Reloaded
	// Format is the version of something that Weft's processes say to each other.
	Format = formats.Format
)

// CheckReloadCommand is the subcommand that must call RunCheckReload.
const CheckReloadCommand = controller.CheckReloadCommand

// RunCheckReload tells the controller that started this process what this binary makes of its configuration.
func RunCheckReload() error { return controller.RunCheckReload(os.Stdin, os.Stdout) }

// Formats lists those that this binary speaks.
func Formats() []Format { return formats.Own() }
