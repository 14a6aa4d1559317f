package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

// deployerListing gives a command its flags, and has it print rows as a table or as JSON.
func deployerListing[Row any](cmd *cobra.Command, list func(server.Deployer, []string) ([]Row, error), printTable func([]Row)) *cobra.Command {
	found, asJSON := addCentralFlags(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return found.withDeployer(cmd.Context(), protocol.MayRead, func(deployer server.Deployer) error {
			rows, err := list(deployer, args)
			if err == nil && *asJSON {
				return printJSON(rows)
			} else if err == nil {
				printTable(rows)
			}
			return err
		})
	}
	return cmd
}

func appsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "apps", Short: "List the applications", Args: cobra.NoArgs}
	return deployerListing(cmd, func(d server.Deployer, _ []string) ([]server.AppStatus, error) { return d.Apps(cmd.Context()) }, printApps)
}

func printApps(apps []server.AppStatus) {
	t := newTable(os.Stdout, "NAME", "STATE", "RELEASE", "WORKERS", "ROUTES", "INSTANCES")
	var problems []string
	for _, app := range apps {
		state, release := app.State, strconv.Itoa(app.Release)
		if app.Rollout != "" {
			state += " (" + string(app.Rollout) + " under way)"
		}
		if app.Release == 0 {
			release = "-"
		} else if app.Canary != 0 {
			release += fmt.Sprintf(", canary %d at %d%%", app.Canary, app.CanaryPercent)
		}
		var instances []string
		for _, on := range app.Instances {
			name := on.Instance
			if on.Release == 0 {
				name += "(own binary)"
			} else if on.Release != app.Release && on.Release != app.Canary {
				name += fmt.Sprintf("(release %d)", on.Release)
			}
			if instances = append(instances, name); on.Problem != "" && on.Serving < on.Wanted {
				problems = append(problems, fmt.Sprintf("%s on %s: %s", app.Name, on.Instance, on.Problem))
			}
		}
		t.row(app.Name, state, release, fmt.Sprintf("%d/%d", app.Serving, app.Wanted),
			cmp.Or(strings.Join(app.Routes, " "), "-"), cmp.Or(strings.Join(slices.Compact(instances), " "), "-"))
	}
	t.end()
	for _, problem := range problems {
		fmt.Println(printable(problem))
	}
}

func releasesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "releases [APP]", Short: "List the releases of an application", Args: cobra.MaximumNArgs(1)}
	return deployerListing(cmd, func(d server.Deployer, args []string) ([]server.ReleaseStatus, error) {
		if len(args) == 0 {
			apps, err := d.Apps(cmd.Context())
			if err != nil {
				return nil, err
			} else if len(apps) != 1 {
				return nil, oneApp(cmd, nil)
			}
			args = []string{apps[0].Name}
		}
		return d.Releases(cmd.Context(), args[0])
	}, printReleases)
}

func printReleases(releases []server.ReleaseStatus) {
	t := newTable(os.Stdout, "RELEASE", "STATE", "BINARY", "SIZE", "CREATED", "BY", "ARGUMENTS")
	for _, r := range releases {
		t.row(strconv.Itoa(r.Number), r.State, fmt.Sprintf("%.12s", r.Digest), megabytes(r.Size), r.Created.Local().Format(time.DateTime), r.By,
			cmp.Or(strings.Join(r.Args, " "), "-"))
	}
	t.end()
}
