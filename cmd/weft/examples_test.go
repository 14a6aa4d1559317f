package main

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/weft/weft/internal/docpage"
)

func TestTheManualsCommandsParse(t *testing.T) {
	for _, block := range docpage.Blocks(t, "sh", "console") {
		for _, step := range block.Steps() {
			for _, args := range weftCommands(step.Script) {
				if err := parseCommand(args); err != nil {
					t.Errorf("%s: weft %s: %v", block.Place, strings.Join(args, " "), err)
				}
			}
		}
	}
}

func TestMistakesInCommandsAreFound(t *testing.T) {
	for _, script := range []string{
		"weft pss", "bin/weft ps --jsno", "weft daemon sned a", "A=b weft rollback >log 2>&1 &", "id=$(weft lock --ttl soon a -- b)",
		"true && sudo -u weft weft top \\\n --onec", `until [ "$(weft cluster --jsno | wc -l)" = 3 ]; do sleep 1; done`,
	} {
		if commands := weftCommands(script); len(commands) != 1 || parseCommand(commands[0]) == nil {
			t.Errorf("%s passes as %q", script, commands)
		}
	}
}

// parseCommand does all that weft does with its arguments before it runs a command.
func parseCommand(args []string) error {
	root := rootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	cmd, args, err := root.Find(args)
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(args); errors.Is(err, pflag.ErrHelp) {
		return nil
	} else if err != nil {
		return err
	}
	if cmd.HasSubCommands() && cmd.Use == cmd.Name() && cmd.Flags().NArg() > 0 {
		return fmt.Errorf("%s has no command %s", cmd.CommandPath(), cmd.Flags().Arg(0))
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

var (
	substitution = regexp.MustCompile(`\$\(([^()]*)\)`)
	// The alternatives are a comment, a redirection, the end of a command, and a word.
	shellToken = regexp.MustCompile(`#.*|\d?[<>]+&? *[^\s;|&()]+|([;|&()\n])|((?:'[^']*'|"[^"]*"|[^\s;|&()<>'"])+)`)
	// What may stand before a command's name.
	shellPrefix = regexp.MustCompile(`^(\w+=\S* |(until|while|if|then|do|exec|env|!) |sudo (-u \S+ |-\S+ )*)*`)
)

// weftCommands returns the arguments of each call of weft in a shell script.
func weftCommands(script string) (commands [][]string) {
	script = strings.ReplaceAll(script, "\\\n", "")
	for _, inner := range substitution.FindAllStringSubmatch(script, -1) {
		commands = append(commands, weftCommands(inner[1])...)
	}
	var words []string
	for _, token := range shellToken.FindAllStringSubmatch(substitution.ReplaceAllString(script, "substituted")+"\n", -1) {
		if end, word := token[1], token[2]; word != "" {
			words = append(words, strings.NewReplacer(`"`, "", `'`, "").Replace(word))
		} else if end != "" {
			words = words[strings.Count(shellPrefix.FindString(strings.Join(words, " ")), " "):]
			if len(words) > 0 && path.Base(words[0]) == "weft" {
				commands = append(commands, slices.Clone(words[1:]))
			}
			words = nil
		}
	}
	return commands
}
