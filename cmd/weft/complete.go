package main

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

// This file completes arguments by what a command's usage line calls them, and flags by their names.

// completionPatience outlasts the wait of a listing for an instance that does not answer.
const completionPatience = 3 * time.Second

// plainWord keeps a name that another host reported from meaning anything to the shell.
var plainWord = regexp.MustCompile(`^\w[\w./-]*$`)

// offer returns the words that may stand in some place.
type offer func(*cobra.Command) []string

var offers = map[string]offer{
	"APP":      fromProcesses(func(p server.ProcessStatus) []string { return []string{p.App} }),
	"INSTANCE": fromProcesses(func(p server.ProcessStatus) []string { return []string{p.Instance} }),
	"PROCESS":  fromProcesses(func(p server.ProcessStatus) []string { return []string{p.Name, p.App} }),
	"KEY":      func(*cobra.Command) []string { return server.ConfigKeys() },
	"LEVEL":    func(*cobra.Command) []string { return []string{"debug", "info", "warn", "error"} },
}

// pathPlaceholders get the shell's own completion.
var pathPlaceholders = []string{"BINARY", "FILE", "COMMAND", "ARG"}

func addCompletions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
	if cmd.Runnable() && cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = completeArgument
	}
	for _, name := range []string{"app", "instance"} {
		if cmd.Flags().Lookup(name) != nil {
			_ = cmd.RegisterFlagCompletionFunc(name, func(cmd *cobra.Command, _ []string, begun string) ([]string, cobra.ShellCompDirective) {
				return complete(cmd, strings.ToUpper(name), begun)
			}) // fails only if it has its own
		}
	}
	_ = cmd.MarkFlagDirname("dir") // nor has every command these
	_ = cmd.MarkFlagFilename("config", "toml")
}

func completeArgument(cmd *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
	places := placeholders(cmd.Use)
	switch {
	case slices.Contains(places, "ARG"): // a program and its arguments
		return nil, cobra.ShellCompDirectiveDefault
	case len(args) >= len(places):
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return complete(cmd, places[len(args)], begun)
}

// placeholders returns the arguments in a usage line, without the flags and their values.
func placeholders(use string) (places []string) {
	words := strings.FieldsFunc(use, func(r rune) bool { return strings.ContainsRune(" []{}.", r) })
	for i := 1; i < len(words); i++ {
		if word := words[i]; strings.HasPrefix(word, "--") && word != "--" {
			i++
		} else if word != "flags" && word != "|" && word != "--" {
			places = append(places, word)
		}
	}
	return places
}

// complete takes a placeholder, or alternatives like "PROCESS|APP" or "cpu|heap".
func complete(cmd *cobra.Command, place, begun string) (words []string, _ cobra.ShellCompDirective) {
	for choice := range strings.SplitSeq(place, "|") {
		if offer := offers[choice]; offer != nil {
			words = append(words, offer(cmd)...)
		} else if slices.Contains(pathPlaceholders, choice) {
			return nil, cobra.ShellCompDirectiveDefault
		} else if choice == strings.ToLower(choice) {
			words = append(words, choice)
		}
	}
	words = slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, begun) || !plainWord.MatchString(word) })
	slices.Sort(words)
	return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
}

// fromProcesses asks the system that the flags typed so far would find. If there is none, nothing is offered.
func fromProcesses(names func(server.ProcessStatus) []string) offer {
	return func(cmd *cobra.Command) (words []string) {
		typed := func(flag string) string {
			value, _ := cmd.Flags().GetString(flag) // empty if the command lacks it
			return value
		}
		found := centralFlags{settingsFlags: &settingsFlags{dir: typed("dir"), config: typed("config")}, address: typed("central")}
		ctx, cancel := context.WithTimeout(context.Background(), completionPatience)
		defer cancel()
		_ = found.withSystem(ctx, func(system server.System) error {
			rows, err := system.AllProcesses(ctx)
			for _, row := range rows {
				words = append(words, names(row)...)
			}
			return err
		})
		return words
	}
}
