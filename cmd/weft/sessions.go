package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

func sessionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "sessions", Short: "List users' sessions, without their IDs or values", Args: cobra.NoArgs,
		Example: "  weft sessions --app shop\n  weft sessions end --user alice",
	}
	found, asJSON, filter := addCentralFlags(cmd), addJSONFlag(cmd), addSessionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := found.dial(cmd.Context(), protocol.MayAdminister, client.WithLabel("weft sessions"))
		if err != nil {
			return err
		}
		defer c.Close()
		cells := func(s client.SessionInfo) []string {
			return []string{s.App, s.Handle.String(), s.User, moment(s.Created), moment(s.Used), moment(s.Expires), strconv.Itoa(s.Bytes)}
		}
		return printListing(c.Sessions(cmd.Context(), *filter), *asJSON, func(s client.SessionInfo) client.SessionInfo { return s }, cells,
			"APP", "HANDLE", "USER", "CREATED", "USED", "EXPIRES", "BYTES")
	}
	cmd.AddCommand(endSessionsCommand())
	return cmd
}

func addSessionFlags(cmd *cobra.Command) *client.SessionFilter {
	filter := new(client.SessionFilter)
	cmd.Flags().StringVar(&filter.App, "app", "", "only the sessions of the application of this `name`")
	cmd.Flags().StringVar(&filter.User, "user", "", "only those of the user of this `name`")
	return filter
}

func endSessionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "end [HANDLE]", Short: "End sessions and their locks, on every worker", Args: cobra.MaximumNArgs(1),
		Example: "  weft sessions end 3f9c0a6e51b2d874\n  weft sessions end --user alice\n  weft sessions end --app shop --all",
	}
	found, asJSON, filter := addCentralFlags(cmd), addJSONFlag(cmd), addSessionFlags(cmd)
	all := cmd.Flags().Bool("all", false, "end every session of --app")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			if err := filter.Handle.UnmarshalText([]byte(args[0])); err != nil {
				return err
			}
		}
		if some := len(args) > 0 || filter.User != ""; some == *all || *all && filter.App == "" {
			return errors.New("say which sessions to end: give a handle or --user, or else --app with --all")
		}
		c, err := found.dial(cmd.Context(), protocol.MayAdminister, client.WithLabel("weft sessions end"))
		if err != nil {
			return err
		}
		defer c.Close()
		ended := 0
		for _, err := range c.EndSessions(cmd.Context(), *filter) {
			if err != nil {
				return err
			}
			ended++
		}
		switch {
		case ended == 0 && len(args) > 0:
			return fmt.Errorf("there is no session %v; it may have ended", filter.Handle)
		case *asJSON:
			return printJSON(map[string]int{"ended": ended})
		case ended == 1:
			fmt.Println("1 session ended")
		default:
			fmt.Println(ended, "sessions ended")
		}
		return nil
	}
	return cmd
}
