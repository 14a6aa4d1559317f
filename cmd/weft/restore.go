package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup into the database of a stopped system",
		Long: "Restore checks FILE and then fills the system database: PostgreSQL if $WEFT_DATABASE or\n" +
			"central.database is set, and otherwise SQLite in the state directory. The backup may be\n" +
			"of either. Fencing tokens continue above all earlier ones.",
	}
	found, flags := addSettingsFlags(cmd), cmd.Flags()
	var consent server.RestoreConsent
	flags.BoolVar(&consent.Replace, "replace", false, "replace a database that is not empty")
	flags.BoolVar(&consent.IgnoreClock, "ignore-clock", false, "accept a backup whose time is in the future")
	check := flags.Bool("check", false, "only check that FILE is complete and undamaged")
	adopt := flags.Bool("adopt", false, "without FILE: take over a database in PostgreSQL whose state directory is lost")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if *adopt && (len(args) > 0 || *check || consent.Replace) {
			return errors.New("--adopt keeps the database as it is, so it goes with no file, --check or --replace")
		}
		if !*adopt && len(args) != 1 {
			return errors.New("name one file that weft backup wrote")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *check {
			summary, err := server.CheckBackup(args[0])
			if err == nil {
				fmt.Printf("Checked %s.\n", describeBackup(summary))
			}
			return err
		}
		database, err := found.database()
		if err != nil {
			return err
		}
		if *adopt {
			name, err := server.AdoptDatabase(cmd.Context(), database)
			if err == nil {
				fmt.Printf("Adopted %s.\n", printable(name))
			}
			return err
		}
		summary, name, err := server.Restore(cmd.Context(), args[0], database, consent)
		if err == nil {
			fmt.Printf("Restored %s into %s.\n", describeBackup(summary), printable(name))
			fmt.Println("Tokens that were revoked since then are valid again; weft token list shows them.")
		}
		return err
	}
	return cmd
}
