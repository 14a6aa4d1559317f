package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

// leastPatience lets even --wait 0 ride out a restart of central services.
const leastPatience = 3 * time.Second

func lockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lock [flags] NAME [FIELD...] -- COMMAND [ARG...]",
		Short: "Run a command while holding a lock",
		Long: "Lock waits for the lock, runs COMMAND with the fencing token in $WEFT_FENCE, passes\n" +
			"on signals, and exits as COMMAND did. If the lock may be lost, it kills COMMAND and\n" +
			"all that COMMAND started, and exits with 75.",
		Example: "  weft lock backup -- ./backup.sh\n" +
			"  weft lock --mode S --wait 30s orders 42 -- ./report 42\n" +
			"  weft lock stock --any bolt -- ./recount bolt",
	}
	options := server.LockOptions{Request: client.Request{Mode: protocol.Exclusive}, Wait: server.WaitForever}
	found, fields, flags := addCentralFlags(cmd), addKeyFlags(cmd), cmd.Flags()
	flags.Var(heldMode(&options.Request.Mode), "mode", "S shared, E or X exclusive, O optimistic (default E)")
	flags.Var(durationFlag(&options.Wait), "wait", "how long to wait for the lock; 0 tries once (default: without end)")
	ttl := protocol.DefaultTTL
	flags.Var(durationFlag(&ttl), "ttl", fmt.Sprintf("how long the lock outlasts its last renewal (default %v)", ttl))
	label := flags.String("label", "", "`text` that names the holder in listings (default: the command's name)")
	conflictCode := flags.Uint8("conflict-exit-code", 1, "exit with this `code` if the wait ends without the lock")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		dash := cmd.ArgsLenAtDash()
		if dash < 1 || dash == len(args) {
			return errors.New("write weft lock NAME [FIELD...] -- COMMAND, with the two dashes")
		}
		if options.Request.Key, err = fields.key(args[:dash]); err != nil {
			return err
		}
		options.Command, options.ConflictExitCode = args[dash:], int(*conflictCode)
		if *label == "" {
			name := "weft lock: " + filepath.Base(options.Command[0]) // its arguments may be secret
			*label = strings.ToValidUTF8(name[:min(len(name), protocol.MaxLabelBytes)], "")
		}
		patience := client.DefaultPatience
		if options.Wait != server.WaitForever {
			patience = max(options.Wait, leastPatience)
		}
		need := protocol.MayLock
		if options.Request.Key.Reserved() {
			need = protocol.MayAdminister
		}
		options.Dial = func(ctx context.Context) (*client.Client, error) {
			return found.dial(ctx, need, client.WithLabel(*label), client.WithTTL(ttl), client.WithPatience(patience))
		}
		exit(server.RunLocked(options))
		return nil
	}
	return cmd
}

func durationFlag(duration *time.Duration) flagFunc {
	return flagFunc{"DURATION", func(text string) (err error) {
		if *duration, err = time.ParseDuration(text); err != nil || *duration < 0 {
			return errors.New("write a duration with its unit, like 500ms, 30s or 5m")
		}
		return nil
	}}
}
