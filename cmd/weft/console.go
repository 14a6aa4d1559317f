package main

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/loopback"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func consoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "console", Short: "Print a one-time link that signs a browser in to the console", Args: cobra.NoArgs,
		Long: "The link works once, within 5 minutes. The browser then has the scopes of your token\n" +
			"for 12 hours, until it signs out, or until the token is revoked.",
		Example: "  weft console\n  weft console --url http://localhost:9000    # through ssh -L 9000:127.0.0.1:8100",
	}
	found, asJSON := addCentralFlags(cmd), addJSONFlag(cmd)
	given := cmd.Flags().String("url", "", "the `URL` at which the browser reaches the admin port (default: that of central services)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		base, err := found.adminURL(cmd.Context(), *given)
		if err != nil {
			return err
		}
		c, err := found.dial(cmd.Context(), protocol.MayAdminister, client.WithLabel("weft console"))
		if err != nil {
			return err
		}
		defer c.Close()
		link, err := server.NewConsoleLink(cmd.Context(), c, base)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(link)
		}
		fmt.Println(printable(link.URL))
		fmt.Fprintf(os.Stderr, "Open it in a browser before %s. It works once.\n", link.Expires.Local().Format(time.TimeOnly))
		return nil
	}
	return cmd
}

func (f *centralFlags) adminURL(ctx context.Context, given string) (string, error) {
	if given != "" {
		u, err := url.Parse(strings.TrimSuffix(given, "/"))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
			return "", fmt.Errorf("--url is %.100q; write it like https://weft.example.com:8100, without a path", given)
		}
		return u.String(), nil
	}
	central, err := f.remote()
	if err == nil && central == "" {
		var base string
		if base, central, err = f.localAdminURL(ctx); base != "" {
			return base, nil
		}
	}
	if err != nil {
		return "", err
	}
	return standardAdminURL(central)
}

func (f *centralFlags) localAdminURL(ctx context.Context) (base, central string, _ error) {
	local, err := f.instance()
	if err != nil {
		return "", "", err
	}
	return local.AdminURL(ctx)
}

// standardAdminURL leads from the first of some central ports, 32NN, to its admin port, 81NN.
func standardAdminURL(central string) (string, error) {
	first, _, _ := strings.Cut(central, ",")
	address, secure := strings.CutPrefix(strings.TrimSpace(first), "tls://")
	host, port, err := net.SplitHostPort(address)
	number, standard := strings.CutPrefix(port, "32")
	if err != nil || !standard || len(number) != 2 {
		return "", fmt.Errorf("%.100q does not have a port 32NN, so its admin port is not known; give --url", first)
	}
	if secure || !loopback.Host(host) {
		return "https://" + net.JoinHostPort(host, "81"+number), nil
	}
	return "http://" + net.JoinHostPort(host, "81"+number), nil
}
