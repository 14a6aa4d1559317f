package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

// withDeployer connects to central services, and prints the steps of each rollout that use follows.
func (f *centralFlags) withDeployer(ctx context.Context, need protocol.TokenScope, use func(server.Deployer) error) error {
	c, err := f.dial(ctx, need)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(server.Deployer{Central: c.Central(), Told: printEvent})
}

func printEvent(event server.RolloutEvent) {
	if event.Warning {
		fmt.Print("warning: ")
	}
	fmt.Println(printableLines(event.Text))
}

// printResult prints how a rollout has ended, unless it has failed.
func printResult(progress server.RolloutProgress, err error) error {
	if err == nil {
		fmt.Println(printable(progress.Result))
	}
	return err
}

// explainInterrupt has Ctrl-C say that it ends only the command, until the returned function is called.
func explainInterrupt(app string) (stop func()) {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, syscall.SIGINT)
	go func() {
		if _, interrupted := <-interrupts; interrupted {
			exit(128+int(syscall.SIGINT), fmt.Errorf("interrupted; a change that has begun goes on, and weft releases %s shows where it stands", app))
		}
	}()
	return func() {
		signal.Stop(interrupts)
		close(interrupts)
	}
}

func oneApp(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one application, as in %s shop; weft apps lists them", cmd.CommandPath())
	}
	return nil
}

func (f *centralFlags) roll(ctx context.Context, rollout server.Rollout) error {
	return f.withDeployer(ctx, protocol.MayAdminister, func(deployer server.Deployer) error {
		defer explainInterrupt(rollout.App)()
		return printResult(deployer.Run(ctx, rollout))
	})
}

// rolloutCommand runs a rollout for the named application. Further flags may fill in the rest of it.
func rolloutCommand(kind server.RolloutKind, short, long string) (*cobra.Command, *server.Rollout) {
	cmd := &cobra.Command{Use: string(kind) + " APP", Short: short, Long: long, Args: oneApp}
	found, rollout := addCentralFlags(cmd), &server.Rollout{Kind: kind}
	if kind != server.Undeploy {
		addReadyTimeoutFlag(cmd, rollout)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		rollout.App = args[0]
		return found.roll(cmd.Context(), *rollout)
	}
	return cmd, rollout
}

func addReadyTimeoutFlag(cmd *cobra.Command, rollout *server.Rollout) {
	cmd.Flags().DurationVar(&rollout.Timeout, timeoutFlag, 0, "how long new workers get to be ready on each instance (default: deploy.ready_timeout, 1m)")
}

func rollbackCommand() *cobra.Command {
	cmd, rollout := rolloutCommand(server.Rollback, "Go back to the release before",
		"Rollback aborts a deploy that is running, or else ends the canary, or else goes back\n"+
			"to the release that served before this one. A second rollback goes further back.")
	cmd.Flags().IntVar(&rollout.To, "to", 0, "`number` of any release that weft releases lists")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("to") && rollout.To < 1 {
			return fmt.Errorf("there is no release %d; they count from 1", rollout.To)
		}
		return nil
	}
	return cmd
}

func promoteCommand() *cobra.Command {
	cmd, _ := rolloutCommand(server.Promote, "Give all requests to the canary", "")
	return cmd
}

func startCommand() *cobra.Command {
	cmd, _ := rolloutCommand(server.StartApp, "Start a stopped application on all its instances", "")
	return cmd
}

func undeployCommand() *cobra.Command {
	cmd, _ := rolloutCommand(server.Undeploy, "Stop an application, and delete its releases and settings", "")
	return cmd
}
