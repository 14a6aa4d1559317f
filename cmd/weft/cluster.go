package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func clusterCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cluster", Short: "List the members of central services", Args: cobra.NoArgs}
	asJSON := addJSONFlag(cmd)
	runOnCluster(cmd, protocol.MayRead, func(ctx context.Context, cluster server.Cluster, _ []string) error {
		members, err := cluster.Members(ctx)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(members)
		}
		printMembers(members)
		return nil
	})
	cmd.AddCommand(clusterRemoveCommand(), clusterTransferCommand(), clusterRecoverCommand())
	return cmd
}

func runOnCluster(cmd *cobra.Command, need protocol.TokenScope, run func(context.Context, server.Cluster, []string) error) {
	found := addCentralFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := found.dial(cmd.Context(), need, client.WithLabel(cmd.CommandPath()))
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), server.Cluster{Central: c.Central()}, args)
	}
}

func printMembers(members []server.ClusterMember) {
	yes := map[bool]string{true: "yes", false: "no"}
	table := newTable(os.Stdout, "ID", "NAME", "ADDRESS", "LEADER", "VOTER", "REACHABLE", "LAG", "VERSION")
	var voters, reachable int
	for _, m := range members {
		table.row(m.ID, m.Name, m.Address, yes[m.Leader], yes[m.Voter], yes[m.Reachable], fmt.Sprint(m.Lag), cmp.Or(m.Version, "-"))
		if m.Voter {
			voters++
		}
		if m.Voter && m.Reachable {
			reachable++
		}
	}
	if table.end(); voters > 1 && reachable == voters/2+1 {
		fmt.Fprintln(os.Stderr, "warning: the loss of one more voter would stop locks; keep three or five running")
	}
}

func clusterRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove MEMBER", Short: "Take a member out of the cluster, by its ID, address or name", Args: cobra.ExactArgs(1)}
	runOnCluster(cmd, protocol.MayAdminister, func(ctx context.Context, cluster server.Cluster, args []string) error {
		gone, err := cluster.Remove(ctx, args[0])
		if err == nil {
			fmt.Println("removed", printable(gone.String()))
		}
		return err
	})
	return cmd
}

func clusterTransferCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "transfer [MEMBER]", Short: "Hand the leadership to a member, or to any other", Args: cobra.MaximumNArgs(1)}
	runOnCluster(cmd, protocol.MayAdminister, func(ctx context.Context, cluster server.Cluster, args []string) error {
		leader, err := cluster.Transfer(ctx, cmp.Or(args...))
		if err == nil {
			fmt.Println("the leader is", printable(leader.String()))
		}
		return err
	})
	return cmd
}

func clusterRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "recover", Short: "After the loss of a majority, make this stopped member a cluster of its own", Args: cobra.NoArgs,
		Long: "Recover is for a majority that will never come back. Stop every member that is left, and recover the one\n" +
			"with the highest index. Without --yes it changes nothing, and shows the index.",
	}
	found, confirmed := addSettingsFlags(cmd), cmd.Flags().Bool("yes", false, "do it; the other members can never return")
	cmd.RunE = func(*cobra.Command, []string) error {
		instance, err := found.instance()
		if err != nil {
			return err
		}
		r, err := server.RecoverCluster(instance.Dir, *confirmed)
		if err != nil {
			return err
		}
		fmt.Printf("member %s has the log up to index %d\n", printable(r.Member.String()), r.Index)
		fmt.Printf("short leases end, %d locks under long leases stay, and no lock is granted for %v after the start\n", r.Locks, r.Wait)
		if !*confirmed {
			return errors.New("nothing was changed; add --yes to recover this member")
		}
		fmt.Println("recovered: start it without --join, and join the others with empty state directories")
		return nil
	}
	return cmd
}
