package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

type deployFlags struct {
	*centralFlags
	rollout           server.Rollout
	canary            string
	routes, variables []string
	settings          []string
	noArgs            bool
}

func deployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deploy [flags] BINARY [ARG...]",
		Short: "Roll a new release out to all instances, dropping no request",
		Long: "Deploy uploads the binary and switches one instance after another to it. It exits with 0\n" +
			"once the release serves everywhere. A release that fails is rolled back everywhere.\n" +
			"Arguments and environment are those of the current release, unless they are given.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("give the binary to deploy, as in weft deploy ./shop")
			}
			return nil
		},
	}
	f, flags := &deployFlags{centralFlags: addCentralFlags(cmd)}, cmd.Flags()
	flags.StringVar(&f.rollout.App, "name", "", "`name` of the application (default: its binary's)")
	flags.BoolVar(&f.rollout.Deployment.Create, "create", false, "add the application if the system has only others")
	flags.StringVar(&f.canary, "canary", "", "give the release only this `percent` of the requests, until weft promote or weft rollback")
	flags.StringArrayVar(&f.routes, "route", nil, "a `route` such as /api or shop.example.com; repeat it for more. They replace the application's")
	flags.StringArrayVar(&f.settings, "set", nil, "store a setting of the application with the deploy: `KEY=VALUE`, as in secrets.KEY=/etc/shop/key")
	flags.StringArrayVar(&f.variables, "env", nil, "set a variable: `NAME=VALUE`, or NAME for the value that it has here")
	flags.StringArrayVar(&f.rollout.Deployment.UnsetEnv, "unset-env", nil, "remove the variable with this `name`")
	flags.BoolVar(&f.noArgs, "no-args", false, "drop the arguments of the current release")
	addReadyTimeoutFlag(cmd, &f.rollout)
	flags.SetInterspersed(false)
	cmd.RunE = f.run
	return cmd
}

func (f *deployFlags) run(cmd *cobra.Command, args []string) error {
	if f.rollout.App == "" {
		settings, err := f.load()
		if err != nil {
			return err
		}
		f.rollout.App = server.AppName(settings, args[0])
	}
	if err := cmp.Or(f.takeArgs(cmd, args[1:]), f.takeVariables(), f.takeCanary(cmd), f.takeRoutes(), f.takeSettings()); err != nil {
		return err
	}
	server.YieldCPU()
	binary, err := server.OpenBinary(args[0])
	if err != nil {
		return err
	}
	defer binary.Close()
	return f.withDeployer(cmd.Context(), protocol.MayAdminister, func(deployer server.Deployer) error {
		defer explainInterrupt(f.rollout.App)()
		bar := newUploadBar(os.Stdout, args[0])
		defer bar.endLine()
		deployer.Uploaded = bar.show
		deployer.Told = func(event server.RolloutEvent) {
			bar.endLine()
			printEvent(event)
		}
		return printResult(deployer.Deploy(cmd.Context(), f.rollout, binary))
	})
}

// takeArgs refuses a flag of this command behind the binary, where it would turn a canary into a full deploy.
func (f *deployFlags) takeArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	} else if cmd.ArgsLenAtDash() < 0 {
		for _, arg := range args {
			name, _, _ := strings.Cut(arg, "=")
			if name, isFlag := strings.CutPrefix(name, "--"); isFlag && cmd.Flags().Lookup(name) != nil {
				return fmt.Errorf("put --%s before the binary; if it is meant for the application, put -- after the binary", name)
			}
		}
	}
	switch {
	case f.noArgs && len(args) > 0:
		return errors.New("--no-args cannot go with arguments")
	case f.noArgs || len(args) > 0:
		f.rollout.Deployment.Args = append([]string{}, args...)
	}
	return nil
}

func (f *deployFlags) takeVariables() error {
	f.rollout.Deployment.Env = map[string]string{}
	for _, variable := range f.variables {
		name, value, found := strings.Cut(variable, "=")
		if !found {
			if value, found = os.LookupEnv(name); !found {
				return errors.New("--env takes NAME=VALUE, or the NAME of a variable that is set here")
			}
		}
		f.rollout.Deployment.Env[name] = value
	}
	return nil
}

func (f *deployFlags) takeCanary(cmd *cobra.Command) error {
	if !cmd.Flags().Changed("canary") {
		return nil
	}
	percent, err := strconv.Atoi(strings.TrimSuffix(f.canary, "%"))
	if err != nil || percent < 1 || percent > 99 {
		return fmt.Errorf("--canary is %q; give a whole percentage from 1 to 99", f.canary)
	}
	f.rollout.Deployment.CanaryPercent = percent
	return nil
}

func (f *deployFlags) takeRoutes() error {
	if len(f.routes) == 0 {
		return nil
	}
	return server.SetRoutes(&f.rollout, f.routes)
}

// takeSettings is for what a new application cannot start without, since weft config set needs one that is deployed.
func (f *deployFlags) takeSettings() error {
	for _, typed := range f.settings {
		key, value, found := strings.Cut(typed, "=")
		if !found {
			return errors.New("--set takes KEY=VALUE, as in --set workers=4")
		}
		setting, err := server.NewSetting(server.Scope{App: f.rollout.App}, key, value)
		if err != nil {
			return fmt.Errorf("--set: %w", err)
		}
		f.rollout.Set = append(f.rollout.Set, setting)
	}
	return nil
}
