package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/weft/weft/internal/testenv"
)

func TestManualListsEveryFlagForDaemons(t *testing.T) {
	page := string(testenv.Must(os.ReadFile("../../docs/daemon-api.md")))
	for _, cmd := range append(daemonCommand().Commands(), daemonsCommand()) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !strings.Contains(page, "`--"+flag.Name) {
				t.Errorf("--%s of %s is missing", flag.Name, cmd.CommandPath())
			}
		})
	}
}
