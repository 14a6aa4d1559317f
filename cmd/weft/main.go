// Weft is an application server for Go.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func main() {
	if err := rootCommand().Execute(); err != nil {
		exit(1, err)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "weft",
		Short:         "An application server for Go",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(upCommand(), centralCommand(), psCommand(), stopCommand(), restartCommand(), lockCommand(), locksCommand(), callCommand(), pingCommand(),
		childCommand(server.ICMCommand, server.RunICM), childCommand(server.CentralCommand, server.RunCentral))
	root.AddCommand(tokenCommand(), auditCommand(), backupCommand(), restoreCommand())
	root.AddCommand(servicesCommand(), serviceCommand(), configCommand(), scaleCommand())
	root.AddCommand(sendCommand(), listenCommand(), groupCommand(), groupsCommand())
	root.AddCommand(instanceCommand(), instancesCommand(), drainCommand(), resumeCommand())
	root.AddCommand(childCommand(server.OfflineDeploymentCommand, server.RunOfflineDeployment), childCommand(server.BootstrapCommand, server.RunBootstrap))
	root.AddCommand(queuesCommand(), queueCommand(), requestsCommand(), cachesCommand())
	root.AddCommand(deployCommand(), rollbackCommand(), promoteCommand(), releasesCommand(), appsCommand(), startCommand(), undeployCommand())
	root.AddCommand(daemonCommand(), daemonsCommand())
	root.AddCommand(connsCommand(), clusterCommand())
	root.AddCommand(sessionsCommand(), consoleCommand())
	root.AddCommand(topCommand(), slowCommand())
	root.AddCommand(haproxyCommand(), doctorCommand())
	root.AddCommand(logsCommand(), logLevelCommand(), debugCommand())
	root.AddCommand(versionCommand(), manualCommand())
	root.AddCommand(reloadCommand(), childCommand(server.CheckReloadCommand, server.RunCheckReload))
	addCompletions(root) // after all commands
	return root
}

func exit(code int, complaint error) {
	if complaint != nil {
		fmt.Fprintln(os.Stderr, "weft:", printableLines(complaint.Error()))
	}
	os.Exit(code)
}
