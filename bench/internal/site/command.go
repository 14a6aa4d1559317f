package site

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/server/app"
)

// The subcommands that serve the site.
const (
	// WorkerCommand is for "weft up". Its optional argument is a file for a CPU profile.
	WorkerCommand = "serve-weft"
	// PlainCommand is net/http on each of its arguments: "host:port" or the path of a Unix socket.
	PlainCommand = "serve-net-http"
)

// Commands returns the subcommands.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		{Use: WorkerCommand, Args: cobra.MaximumNArgs(1), RunE: serveWeft},
		{Use: PlainCommand, Args: cobra.MinimumNArgs(1), RunE: func(_ *cobra.Command, addresses []string) error {
			return servePlain(addresses, handle)
		}},
	}
}

func serveWeft(_ *cobra.Command, args []string) error {
	app.Register(EchoFunction, Echo)
	return rig.Profiled(args, func() error {
		if err := app.ListenAndServe("127.0.0.1:0", http.HandlerFunc(handle)); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}

func servePlain(addresses []string, handler http.HandlerFunc) error {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // it makes every accept dearer, and no other contender uses it
	failed := make(chan error)
	for _, address := range addresses {
		network := "tcp"
		if strings.Contains(address, "/") {
			network = "unix"
		}
		listener, err := config.Listen(context.Background(), network, address)
		if err != nil {
			return err
		}
		go func() { failed <- http.Serve(listener, handler) }()
	}
	return <-failed
}
