package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func instanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "instance --central HOST:PORT [flags] [BINARY [ARG...]]",
		Short: "Serve an application as one instance of a system, or start and stop one",
		Long: "Instance is weft up without central services: it joins those at --central, with\n" +
			"the token in $WEFT_TOKEN or in the file $WEFT_TOKEN_FILE. The token needs the\n" +
			"scope instance. Without BINARY, the instance runs what has been deployed. BINARY\n" +
			"runs on this instance only, until an application of its name is next deployed.\n" +
			"Everything after BINARY goes to the program.",
		Example: "  weft instance --central 10.0.0.1:3200 ./myapp\n  weft instance restart web1_00",
		Args:    checkInstanceArgs,
	}
	cmd.RunE = addRunFlags(cmd, server.InstanceOnly)
	cmd.AddCommand(
		orderCommand(server.ActionStart, "Start a stopped instance, and wait until its workers serve", "is running"),
		orderCommand(server.ActionStop, "Drain and stop all of an instance but its controller", "is stopped"),
		orderCommand(server.ActionRestart, "Replace an instance's ICM and workers without dropping a request", "is restarted"),
	)
	return cmd
}

// checkInstanceArgs tells a mistyped subcommand from the name of a binary.
func checkInstanceArgs(_ *cobra.Command, args []string) error {
	if len(args) == 0 || strings.Contains(args[0], "/") {
		return nil
	}
	_, notHere := os.Stat(args[0])
	if _, notOnPath := exec.LookPath(args[0]); notHere == nil || notOnPath == nil {
		return nil
	}
	return fmt.Errorf("%q is neither a binary nor a command; write weft instance start, stop or restart INSTANCE, or list the instances with weft instances", args[0])
}

func drainCommand() *cobra.Command {
	cmd := orderCommand(server.ActionDrain, "Take an instance out of service, and wait until it is quiet", "is drained and quiet")
	cmd.Long = "Drain takes an instance out of its logon groups, refuses its new calls and fails its\n" +
		"readiness, until weft resume. At the timeout it exits with 1, and the instance stays drained."
	cmd.Flags().Duration(timeoutFlag, time.Minute, "how long to wait for the instance to be quiet")
	return cmd
}

func resumeCommand() *cobra.Command {
	return orderCommand(server.ActionResume, "Return a drained instance to service", "is resumed")
}
