package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
)

const defaultDaemonTimeout = 30 * time.Second

func daemonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "Start a daemon, send to it, show it or stop it",
		Long: "A daemon is a long-lived event handler in an application. Wherever an ID is wanted,\n" +
			"a daemon that has a name can be written CLASS/NAME. weft daemons lists them.",
		Example: "  id=$(weft daemon start counter --name visits)\n" +
			"  weft daemon send $id add=5\n" +
			"  weft daemon show counter/visits",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if args[0] == "list" || args[0] == "ls" {
				return errors.New("write weft daemons to list them")
			}
			var actions []string
			for _, action := range cmd.Commands() {
				actions = append(actions, action.Name())
			}
			return fmt.Errorf("%s; see weft daemon --help", nearmatch.Unknown("action", args[0], actions))
		},
	}
	cmd.AddCommand(startDaemonCommand(), sendDaemonCommand(), showDaemonCommand(), stopDaemonCommand(), restartDaemonCommand(), parkedCommand(),
		unparkCommand("retry", "Put parked messages back into the mailbox", "Retried", (*client.Daemon).Retry),
		unparkCommand("drop", "Delete parked messages", "Dropped", (*client.Daemon).Drop))
	return cmd
}

// daemonAction is what the subcommands of weft daemon share.
type daemonAction struct {
	*cobra.Command
	found *centralFlags
	// need picks the token in a state directory.
	need              protocol.TokenScope
	timeout           time.Duration
	tenant, user, key string
}

const anyNumber = math.MaxInt

// newDaemonAction takes from one to most arguments.
func newDaemonAction(use, short string, most int, need protocol.TokenScope) *daemonAction {
	cmd := &cobra.Command{Use: use, Short: short, Args: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || len(args) > most {
			return errors.New("write " + cmd.UseLine())
		}
		return nil
	}}
	a := &daemonAction{Command: cmd, found: addCentralFlags(cmd), need: need, timeout: defaultDaemonTimeout}
	cmd.Flags().Var(durationFlag(&a.timeout), "timeout", fmt.Sprintf("how long to wait; 0 is without end (default %v)", a.timeout))
	return a
}

func (a *daemonAction) withManager(do func(context.Context, *client.Daemons) error) error {
	ctx := client.WithUser(a.Context(), a.tenant, a.user)
	c, err := a.found.dial(ctx, a.need, client.WithLabel(a.CommandPath()))
	if err != nil {
		return err
	}
	defer c.Close()
	if a.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.timeout, fmt.Errorf("no answer came within %v", a.timeout))
		defer cancel()
	}
	if err = do(ctx, c.Daemons().WithKey(a.key)); errors.Is(err, client.ErrMayHaveRun) && !errors.Is(err, client.ErrDaemonFailed) {
		c.Close()
		exit(exitMayHaveRun, err)
	}
	return err
}

// onDaemon runs do with the daemon that the first argument names, and the other arguments.
func (a *daemonAction) onDaemon(do func(ctx context.Context, d *client.Daemon, rest []string) error) *cobra.Command {
	a.RunE = func(_ *cobra.Command, args []string) error {
		return a.withManager(func(ctx context.Context, m *client.Daemons) error { return do(ctx, m.Daemon(args[0]), args[1:]) })
	}
	return a.Command
}

func stopDaemonCommand() *cobra.Command {
	a := newDaemonAction("stop ID", "Stop a daemon after its pending messages, and delete its state", 1, protocol.MayAdminister)
	noWait := a.Flags().Bool("no-wait", false, "return once the stop is queued")
	force := a.Flags().Bool("force", false, "delete it at once, with its pending messages and without a stop event")
	return a.onDaemon(func(ctx context.Context, d *client.Daemon, _ []string) error {
		switch {
		case *force:
			return d.Discard(ctx)
		case *noWait:
			return d.Stop(ctx)
		}
		err := d.StopAndWait(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%w; weft daemon show says what holds it up, and --force deletes it with its pending messages", err)
		}
		return err
	})
}

func restartDaemonCommand() *cobra.Command {
	a := newDaemonAction("restart ID", "Give a daemon a fresh object, and keep its state", 1, protocol.MayAdminister)
	noWait := a.Flags().Bool("no-wait", false, "return once the restart is queued")
	return a.onDaemon(func(ctx context.Context, d *client.Daemon, _ []string) error {
		if *noWait {
			return d.Restart(ctx)
		}
		return d.RestartAndWait(ctx)
	})
}
