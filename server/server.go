// Package server is how the weft command starts and reaches Weft's processes.
// It is not for other programs: applications import server/app.
package server

import (
	"errors"
	"log/slog"
	"os"
	"runtime/pprof"

	"github.com/weft/weft/server/internal/centralhost"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/controller"
	"github.com/weft/weft/server/internal/diagnose"
	"github.com/weft/weft/server/internal/icm"
)

type (
	// Config is everything that weft.toml can hold.
	Config = config.Config
	// UpOptions is what Up needs.
	UpOptions = controller.Options
	// Instance reaches the controller that uses a state directory.
	Instance = controller.Client
	// ProcessStatus is a row of "weft ps".
	ProcessStatus = controller.Status
	// InstanceStatus is a row of "weft instances".
	InstanceStatus = controller.InstanceStatus
	// System reaches all instances. An Instance is one, and so is a Remote.
	System = controller.System
	// Remote reaches a system through its central services.
	Remote = controller.Remote
	// Command is an order to one instance.
	Command = controller.Command
	// Action is what a Command asks for.
	Action = controller.Action
	// Parts says what Up runs.
	Parts = controller.Parts
)

// The parts that Up can run.
const (
	Both         = controller.Both
	CentralOnly  = controller.CentralOnly
	InstanceOnly = controller.InstanceOnly
)

// The actions of a Command.
const (
	ActionStart   = controller.ActionStart
	ActionStop    = controller.ActionStop
	ActionRestart = controller.ActionRestart
	ActionDrain   = controller.ActionDrain
	ActionResume  = controller.ActionResume
)

// The subcommands that must call RunOfflineDeployment, RunBootstrap, RunICM and RunCentral.
const (
	OfflineDeploymentCommand = controller.OfflineDeploymentCommand
	BootstrapCommand         = controller.BootstrapCommand
	ICMCommand               = controller.ICMCommand
	CentralCommand           = controller.CentralCommand
)

// These variables name files for a CPU profile of a process's whole life.
const (
	envICMProfile     = "WEFT_ICM_CPU_PROFILE"
	envCentralProfile = "WEFT_CENTRAL_CPU_PROFILE"
)

// LoadConfig reads a configuration file, or weft.toml if there is one and path is empty.
func LoadConfig(path string) (Config, error) { return config.Load(path) }

// Up runs a system, or a part of one, until it is stopped.
func Up(options UpOptions) error { return controller.Run(options) }

// RunICM makes this process the ICM of the controller that started it.
func RunICM() error { return runChild(envICMProfile, icm.Run) }

// RunCentral makes this process the central services of the controller that started it.
func RunCentral() error {
	return runChild(envCentralProfile, func(channel *control.Channel) error { return centralhost.Run(channel, controller.ServeCommands) })
}

// RunOfflineDeployment makes this process run level 1 of the controller that started it.
func RunOfflineDeployment() error { return controller.RunOfflineDeployment() }

// RunBootstrap makes this process run level 2 of the controller that started it.
func RunBootstrap() error { return controller.RunBootstrap() }

func runChild(envProfile string, run func(*control.Channel) error) error {
	if os.Getenv(control.EnvChild) == "" {
		return errors.New("only a controller runs this command; use weft up or weft central")
	}
	channel, err := control.Open(control.ChannelFD)
	if err != nil {
		return err
	}
	if err := inheritFilter(channel); err != nil {
		return err
	}
	slog.SetDefault(diagnose.NewLogger(os.Stderr))
	channel.AnswerWith(diagnose.Answerers())
	if path := os.Getenv(envProfile); path != "" {
		profile, err := os.Create(path)
		if err != nil {
			return err
		}
		defer profile.Close()
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return run(channel)
}
