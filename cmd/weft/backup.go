package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the system database and the credentials, while running or stopped",
		Long: "Backup writes a consistent snapshot to FILE, with mode 0600, or with - to standard output.\n" +
			"It holds admin.token and the certificate's key, so keep it as safe as those.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("name one file for the backup, or - for standard output")
			}
			return nil
		},
	}
	found := addCentralFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM) // so that no draft is left
		defer stop()
		source, err := found.backupSource()
		if err != nil {
			return err
		}
		var summary server.BackupSummary
		switch {
		case args[0] != "-":
			summary, err = server.SaveBackup(ctx, args[0], source)
		case term.IsTerminal(int(os.Stdout.Fd())):
			err = errors.New("standard output is a terminal; redirect it, or name a file")
		default:
			stop() // a full pipe would not notice
			summary, err = server.CopyBackup(cmd.Context(), os.Stdout, source)
		}
		if err == nil {
			fmt.Fprintf(os.Stderr, "Saved %s.\n", describeBackup(summary))
		}
		return err
	}
	return cmd
}

func (f *centralFlags) backupSource() (server.BackupSource, error) {
	running := func(ctx context.Context, to io.Writer) error {
		c, err := f.dial(ctx, protocol.MayAdminister, client.WithLabel("weft backup"))
		if err != nil {
			return err
		}
		defer c.Close()
		return server.BackupOfRunning(c)(ctx, to)
	}
	if address, err := f.remote(); err != nil || address != "" {
		return running, err
	}
	database, err := f.database()
	return server.BackupOf(database, running), err
}

func (f *settingsFlags) database() (server.Database, error) {
	settings, err := f.load()
	return server.Database{Dir: settings.Dir, URL: settings.Central.Database}, err
}

func describeBackup(summary server.BackupSummary) string {
	return fmt.Sprintf("the backup of %s (%d rows, %d bytes)", moment(summary.Created), summary.Rows, summary.Bytes)
}
