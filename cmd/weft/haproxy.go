package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func haproxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "haproxy", Short: "Print a configuration of HAProxy for the running system", Args: cobra.NoArgs,
		Long: "Haproxy asks every instance for its addresses, and prints a whole haproxy.cfg. Settings\n" +
			"that would let HAProxy do more are named on standard error.",
		Example: "  weft haproxy > haproxy.cfg\n  weft haproxy --certificate site.pem --https :8443 --http ''",
	}
	found, asJSON, flags := addCentralFlags(cmd), addJSONFlag(cmd), cmd.Flags()
	var options server.HAProxyOptions
	flags.StringVar(&options.HTTPS, "https", ":443", "`address` for TLS with HTTP/2, or '' for none")
	flags.StringVar(&options.HTTP, "http", ":80", "`address` that redirects to --https, or serves if there is none")
	flags.StringVar(&options.Functions, "functions", ":3443", "`address` for function calls over TLS, or '' for none")
	flags.StringVar(&options.Certificate, "certificate", "/etc/haproxy/site.pem", "PEM `file` with the certificate, its chain and its key")
	flags.IntVar(&options.Retries, "retries", 3, "how often a failed connection is tried again, at another instance")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := options.Check(); err != nil {
			return err
		}
		if options.Certificate, err = filepath.Abs(options.Certificate); err != nil {
			return err
		}
		return found.withSystem(cmd.Context(), func(system server.System) error {
			config, err := server.HAProxyConfig(cmd.Context(), system, options)
			if err != nil {
				return err
			}
			if _, err := os.Stat(options.Certificate); options.UsesTLS() && errors.Is(err, fs.ErrNotExist) {
				config.Notes = append(config.Notes, "This host has no "+options.Certificate+". Put the certificate and its key there, or give --certificate.")
			}
			if *asJSON {
				return printJSON(config)
			}
			for _, note := range config.Notes {
				fmt.Fprintln(os.Stderr, "note:", printable(note))
			}
			_, err = fmt.Print(config.Text)
			return err
		})
	}
	return cmd
}
