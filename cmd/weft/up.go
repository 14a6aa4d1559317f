package main

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func upCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up [flags] [BINARY [ARG...]]",
		Short: "Serve an application, in the foreground",
		Long: "Up serves a Go program that calls app.ListenAndServe, on 127.0.0.1:80NN unless\n" +
			"configured otherwise. Everything after BINARY goes to the program.\n\n" +
			"BINARY is deployed if it differs from the one last given, as are the binaries in\n" +
			"the drop folder. Without BINARY, up starts what has been deployed.",
		Example: "  weft up ./myapp\n  weft up --number 1 --workers 4 ./myapp -verbose\n  weft up --watch ./myapp",
	}
	cmd.RunE = addRunFlags(cmd, server.Both)
	return cmd
}

// addRunFlags adds the flags that the parts take, and returns the command that runs them.
func addRunFlags(cmd *cobra.Command, parts server.Parts) func(*cobra.Command, []string) error {
	read := addRunOptions(cmd, parts)
	return func(_ *cobra.Command, args []string) error {
		options, err := read(args)
		if err != nil {
			return err
		}
		options.Stdout, options.Stderr, options.Signals = os.Stdout, os.Stderr, stopSignals()
		return server.Up(options)
	}
}

// addRunOptions adds those flags, and returns what combines them with the configuration and the arguments.
func addRunOptions(cmd *cobra.Command, parts server.Parts) func(args []string) (server.UpOptions, error) {
	found, flags := addSettingsFlags(cmd), cmd.Flags()
	number := addNumberFlag(cmd)
	var given server.Config
	var watch bool
	flags.StringVar(&given.Listen, "listen", "", "`host` on which the ports listen (default 127.0.0.1)")
	flags.StringVar(&given.System, "system", "", "`ID` of the system (default WFT, or that of the system joined)")
	if parts != server.CentralOnly {
		flags.IntVar(&given.App.Workers, "workers", 1, "number of worker processes")
		flags.StringVar(&given.App.Name, "name", "", "`name` of the application (default: its binary's)")
		flags.StringVar(&given.Instance.Name, "instance", "", "`name` of the instance (default HOST_NN)")
		flags.StringVar(&given.Instance.Advertise, "advertise", "", "`host` at which others reach the instance")
		flags.BoolVar(&watch, "watch", false, "deploy BINARY again whenever it changes")
		flags.SetInterspersed(false)
	}
	if parts == server.CentralOnly {
		flags.StringVar(&given.Central.Join, "join", "", "`HOST:PORT` of a member of the cluster to join, with the admin token in $WEFT_TOKEN")
	}
	if parts == server.InstanceOnly {
		flags.StringVar(&given.Instance.Central, "central", "", "`HOST:PORT` of central services, or several with commas (default $WEFT_CENTRAL)")
		flags.DurationVar((*time.Duration)(&given.Instance.JoinTimeout), "join-timeout", 0, "how long to wait for central services (default 5m)")
	}
	return func(args []string) (server.UpOptions, error) {
		settings, err := found.load()
		if err != nil {
			return server.UpOptions{ConfigFile: found.config, Parts: parts}, err
		}
		if parts == server.InstanceOnly {
			if address := os.Getenv(envCentral); address != "" {
				settings.Instance.Central = address
				settings.Record(server.FromEnvironment, "instance.central")
			}
			override(cmd, "central", &settings, "instance.central", &settings.Instance.Central, given.Instance.Central)
		}
		override(cmd, "number", &settings, "number", &settings.Number, int(*number))
		override(cmd, "listen", &settings, "listen", &settings.Listen, given.Listen)
		override(cmd, "system", &settings, "system", &settings.System, given.System)
		override(cmd, "join", &settings, "central.join", &settings.Central.Join, given.Central.Join)
		override(cmd, "workers", &settings, "app.workers", &settings.App.Workers, given.App.Workers)
		override(cmd, "name", &settings, "app.name", &settings.App.Name, given.App.Name)
		override(cmd, "instance", &settings, "instance.name", &settings.Instance.Name, given.Instance.Name)
		override(cmd, "advertise", &settings, "instance.advertise", &settings.Instance.Advertise, given.Instance.Advertise)
		override(cmd, "join-timeout", &settings, "instance.join_timeout", &settings.Instance.JoinTimeout, given.Instance.JoinTimeout)
		if len(args) > 0 {
			settings.App.Binary = args[0]
		}
		if len(args) > 1 {
			settings.App.Args = args[1:]
		}
		return server.UpOptions{Config: settings, ConfigFile: found.config, Parts: parts, Watch: watch}, nil
	}
}

func override[T any](cmd *cobra.Command, flag string, settings *server.Config, key string, setting *T, given T) {
	if cmd.Flags().Changed(flag) {
		*setting = given
		settings.Record(server.FromFlag, key)
	}
}

func stopSignals() <-chan os.Signal {
	// A closed pipe must not kill the controller. Ignoring the signal would be inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	return signals
}
