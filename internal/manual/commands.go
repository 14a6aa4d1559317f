// Package manual writes the references that have another source: those of the
// commands from their tree, and those of weft.toml from docs/configuration.md.
package manual

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// listed returns a command and all below it that help would show, in the order of their names.
func listed(cmd *cobra.Command) []*cobra.Command {
	if !cmd.HasParent() {
		cmd.InitDefaultCompletionCmd() // as running it would
	}
	all := []*cobra.Command{cmd}
	for _, sub := range subcommands(cmd) {
		all = append(all, listed(sub)...)
	}
	return all
}

func subcommands(cmd *cobra.Command) []*cobra.Command {
	if isCompletion(cmd) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(sub *cobra.Command) bool { return !sub.IsAvailableCommand() })
}

// isCompletion finds cobra's own command, whose four long pages come down to one line.
func isCompletion(cmd *cobra.Command) bool { return cmd.Name() == "completion" }

func usage(cmd *cobra.Command) string {
	switch {
	case isCompletion(cmd):
		return cmd.CommandPath() + " bash|zsh|fish|powershell"
	case !cmd.Runnable():
		return cmd.CommandPath() + " COMMAND"
	}
	// UseLine would differ once cobra has added --help.
	line := cmd.Parent().CommandPath() + " " + cmd.Use
	if len(flags(cmd)) > 0 && !strings.Contains(line, "[flags]") {
		line = strings.Replace(line, cmd.CommandPath(), cmd.CommandPath()+" [flags]", 1)
	}
	return line
}

// paragraphs returns the long description. One with an indented line is laid out already.
func paragraphs(cmd *cobra.Command) (all []paragraph) {
	if isCompletion(cmd) {
		return nil
	}
	for text := range strings.SplitSeq(strings.Trim(cmd.Long, "\n"), "\n\n") {
		if text != "" {
			all = append(all, paragraph{text, strings.Contains("\n"+text, "\n ")})
		}
	}
	return all
}

type paragraph struct {
	text     string
	verbatim bool
}

func examples(cmd *cobra.Command) string {
	return strings.Trim(strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"), "\n")
}

type flag struct{ form, meaning string }

func flags(cmd *cobra.Command) (all []flag) {
	visit := func(f *pflag.Flag) {
		if f.Hidden || f.Name == "help" {
			return
		}
		value, meaning := pflag.UnquoteUsage(f)
		form := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
		if f.Shorthand != "" {
			form = "-" + f.Shorthand + ", " + form
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) && !strings.Contains(meaning, "(default") {
			meaning += " (default " + f.DefValue + ")"
		}
		all = append(all, flag{form, meaning})
	}
	cmd.LocalFlags().VisitAll(visit)
	cmd.InheritedFlags().VisitAll(visit)
	return all
}

// pageName is also the anchor of a command's heading.
func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }
