package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func configCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "config", Short: "Show and change the settings of a running system", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(configGetCommand(), configSetCommand(), configUnsetCommand(), configListCommand())
	return cmd
}

func addScopeFlags(cmd *cobra.Command) *server.Scope {
	scope := new(server.Scope)
	cmd.Flags().StringVar(&scope.App, "app", "", "`name` of one application (default: all)")
	addInstanceFlag(cmd, scope)
	return scope
}

func addInstanceFlag(cmd *cobra.Command, scope *server.Scope) {
	cmd.Flags().StringVar(&scope.Instance, "instance", "", "`name` of one instance (default: all)")
}

// settingRow is a setting as --json prints it.
type settingRow struct {
	App       string          `json:"app"`
	Key       string          `json:"key"`
	Value     json.RawMessage `json:"value"`
	Source    string          `json:"source"`
	Scope     server.Scope    `json:"scope"` // that it is stored for
	Instances []string        `json:"instances,omitzero"`
}

func printSettings(values []server.Value, asJSON bool) error {
	if asJSON {
		rows := []settingRow{}
		for _, v := range values {
			rows = append(rows, settingRow{v.App, v.Setting.Key, v.Setting.JSON(), string(v.Setting.Source), v.Setting.Scope, v.Instances})
		}
		return printJSON(rows)
	}
	table := newTable(os.Stdout, "APP", "KEY", "FROM", "INSTANCES", "VALUE")
	for _, v := range values {
		table.row(cmp.Or(v.App, "-"), v.Setting.Key, v.Setting.Origin(), cmp.Or(strings.Join(v.Instances, ","), v.Setting.Instance, "all"), v.Setting.Value)
	}
	table.end()
	return nil
}

func configGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "get [KEY]", Short: "Show the values in force, and where each comes from", Args: cobra.MaximumNArgs(1),
		Example: "  weft config get http\n  weft config get --app shop workers",
	}
	found, scope, asJSON := addCentralFlags(cmd), addScopeFlags(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var key string
		if len(args) > 0 {
			if key, err = server.SettingKey(*scope, args[0]); err != nil {
				return err
			}
		}
		return found.withDeployer(cmd.Context(), protocol.MayAdminister, func(deployer server.Deployer) error {
			values, err := server.Values(cmd.Context(), deployer, *scope, key)
			if len(values) == 0 {
				return cmp.Or(err, errors.New("no running instance has a value for that; weft config list shows what is stored"))
			}
			return cmp.Or(printSettings(values, *asJSON), err)
		})
	}
	return cmd
}

func configListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the settings in the system database", Args: cobra.NoArgs}
	found, asJSON := addCentralFlags(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return found.withDeployer(cmd.Context(), protocol.MayAdminister, func(deployer server.Deployer) error {
			stored, err := deployer.Settings(cmd.Context())
			if err != nil {
				return err
			}
			var values []server.Value
			for _, setting := range stored {
				values = append(values, server.Value{Setting: setting, App: setting.App})
			}
			return printSettings(values, *asJSON)
		})
	}
	return cmd
}

func configSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set KEY VALUE...", Short: "Store a setting, and wait until every instance has applied it",
		Long: "Set stores a value for the system, an instance or an application. A list is given as its\n" +
			"elements; put -- before any that begins with a dash. If an instance cannot apply the\n" +
			"value, the old one stays.",
		Example: "  weft config set http.idle_timeout 5m\n  weft config set --app shop routes shop.example.com /shop",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("give a key and its value as two arguments, as in weft config set http.idle_timeout 5m")
			}
			return nil
		},
	}
	found, scope := addCentralFlags(cmd), addScopeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return found.set(cmd.Context(), *scope, args[0], args[1:]...)
	}
	return cmd
}

func (f *centralFlags) set(ctx context.Context, scope server.Scope, key string, words ...string) error {
	setting, err := server.NewSetting(scope, key, words...)
	if err != nil {
		return err
	}
	return f.roll(ctx, server.Rollout{Kind: server.Configure, App: scope.App, Set: []server.Setting{setting}})
}

func configUnsetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "unset KEY", Short: "Remove a stored setting, or a table of them", Args: cobra.ExactArgs(1)}
	found, scope := addCentralFlags(cmd), addScopeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		key, err := server.SettingKey(*scope, args[0])
		if err != nil {
			return err
		}
		return found.roll(cmd.Context(), server.Rollout{Kind: server.Configure, App: scope.App, Unset: []server.Setting{{Scope: *scope, Key: key}}})
	}
	return cmd
}

func scaleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "scale APP WORKERS", Short: "Set the number of an application's workers on each instance",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[0] == "" {
				return errors.New("give an application and its workers, as in weft scale shop 4")
			}
			return nil
		},
	}
	found, scope := addCentralFlags(cmd), new(server.Scope)
	addInstanceFlag(cmd, scope)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scope.App = args[0]
		return found.set(cmd.Context(), *scope, "app.workers", args[1])
	}
	return cmd
}
