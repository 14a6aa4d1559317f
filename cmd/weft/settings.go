package main

import (
	"cmp"
	"errors"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

const envDir = "WEFT_DIR"

// settingsFlags are the flags with which every command finds its system.
type settingsFlags struct{ dir, config string }

func addSettingsFlags(cmd *cobra.Command) *settingsFlags {
	f := new(settingsFlags)
	cmd.Flags().StringVar(&f.dir, "dir", "", "state `directory` (default $WEFT_DIR, or .weft)")
	cmd.Flags().StringVar(&f.config, "config", "", "configuration `file` (default weft.toml, if there is one)")
	return f
}

func (f *settingsFlags) load() (server.Config, error) {
	settings, err := server.LoadConfig(f.config)
	if f.dir != "" {
		settings.Dir = f.dir
		settings.Record(server.FromFlag, "dir")
	}
	return settings, err
}

// stateDir reads the configuration only if it must, so that a mistake in the
// file cannot keep an operator from stopping the system.
func (f *settingsFlags) stateDir() (string, error) {
	if dir := cmp.Or(f.dir, os.Getenv(envDir)); dir != "" {
		return dir, nil
	}
	settings, err := f.load()
	return settings.Dir, err
}

func (f *settingsFlags) instance() (server.Instance, error) {
	dir, err := f.stateDir()
	return server.Instance{Dir: dir}, err
}

// instanceNumber is decimal even with a leading zero, which an int flag takes for octal.
type instanceNumber int

func addNumberFlag(cmd *cobra.Command) *instanceNumber {
	number := new(instanceNumber)
	cmd.Flags().Var(number, "number", "instance number, from 00 to 99, which picks the ports")
	return number
}

func (n *instanceNumber) Set(text string) error {
	number, err := strconv.Atoi(text)
	if err != nil {
		return errors.New("choose from 00 to 99")
	}
	*n = instanceNumber(number)
	return nil
}

func (n *instanceNumber) String() string { return strconv.Itoa(int(*n)) }
func (n *instanceNumber) Type() string   { return "NN" }
