package main

import (
	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func centralCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "central",
		Short: "Run central services alone, in the foreground",
		Long: "Central serves locks, messages and instances on 127.0.0.1:32NN, and the HTTP API on\n" +
			"127.0.0.1:81NN. Other hosts need --listen. The tokens are in the state directory.\n" +
			"With --join it becomes a member of a cluster, which needs PostgreSQL in $WEFT_DATABASE.",
		Example: "  weft central --dir /var/lib/weft --listen 10.0.0.1\n  weft central --dir /var/lib/weft --listen 10.0.0.2 --join 10.0.0.1:3200",
		Args:    cobra.NoArgs,
	}
	cmd.RunE = addRunFlags(cmd, server.CentralOnly)
	return cmd
}
