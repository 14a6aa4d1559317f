package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/formats"
	"github.com/weft/weft/server/internal/process"
	"github.com/weft/weft/server/internal/version"
)

// This file finds the weft binary that is installed now, and asks it what it makes of the configuration.

// CheckReloadCommand is the hidden subcommand that must call RunCheckReload.
const CheckReloadCommand = "check-reload"

// runningBinary stays ours even if the file has been replaced.
const runningBinary = "/proc/self/exe"

// installation is a weft binary and a configuration, from which ICMs are started. It never changes.
type installation struct {
	// binary is nil for the controller's own. It is held open, so that an ICM which crashes
	// comes back as it was, whatever has been installed since.
	binary   *os.File
	version  string
	settings config.Reloaded
}

// reloadQuestion and reloadAnswer pass between two releases, so they may only gain fields.
type reloadQuestion struct {
	File       string           `json:"file"`
	Overriding []config.Setting `json:"overriding"`
}

type reloadAnswer struct {
	Version  string           `json:"version"`
	Formats  []formats.Format `json:"formats"`
	Settings []config.Setting `json:"settings"`
	Refusal  string           `json:"refusal,omitzero"` // of the configuration
}

// RunCheckReload answers the controller that started this process.
func RunCheckReload(in io.Reader, out io.Writer) error {
	var question reloadQuestion
	err := json.NewDecoder(in).Decode(&question)
	if err != nil {
		return fmt.Errorf("only a controller runs this command; use weft reload --check: %w", err)
	}
	answer := reloadAnswer{Version: version.Weft(), Formats: formats.Own()}
	if answer.Settings, err = config.ReadAgain(question.File, question.Overriding); err != nil {
		answer.Refusal = err.Error()
	}
	return json.NewEncoder(out).Encode(answer)
}

// startedFrom keeps the symbolic links in our path, since an upgrade may point one elsewhere.
func startedFrom() string {
	path, _ := exec.LookPath(os.Args[0]) // whoever started us may have put anything there
	named, _ := os.Stat(path)
	if running, _ := os.Stat(runningBinary); os.SameFile(named, running) {
		if absolute, err := filepath.Abs(path); err == nil {
			return absolute
		}
	}
	path, _ = os.Executable() // a reload says that there is no such file
	return path
}

// weftSpec completes the spec of a subcommand of a weft binary, which is nil for our own.
func weftSpec(spec process.Spec, binary *os.File, subcommand string) process.Spec {
	if spec.Path, spec.Args = runningBinary, []string{os.Args[0], subcommand}; binary != nil {
		spec.Path, spec.ByDescriptor = fmt.Sprint("/proc/self/fd/", binary.Fd()), true
	}
	return spec
}

func openInstalled(path string) (*os.File, error) {
	binary, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // a FIFO would wait for a writer
	if err != nil {
		return nil, fmt.Errorf("%w; install weft there again", err)
	}
	return binary, nil
}

// examine returns what a reload with a binary would install.
func (c *controller) examine(ctx context.Context, binary *os.File) (*installation, error) {
	question := reloadQuestion{File: c.reloads.configFile, Overriding: c.config.From(config.FromEnvironment, config.FromFlag)}
	var present config.Reloaded
	var stored []config.Setting
	var timeout config.Duration
	c.reading(func() {
		present, stored, timeout = c.installed.settings, c.plan.description.Settings, c.timeouts.StartTimeout
	})
	if question.File == "" && len(present.From(config.FromFile)) > 0 {
		question.File = config.DefaultFile // its loss must not pass for a return to the defaults
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(timeout), fmt.Errorf("it had not answered after %v (app.start_timeout)", timeout))
	defer cancel()
	input, _ := json.Marshal(question) // plain data
	output, err := c.runWeft(ctx, CheckReloadCommand, &task{binary: binary, subcommand: CheckReloadCommand}, input)
	var answer reloadAnswer
	switch {
	case err != nil && strings.Contains(err.Error(), "unknown command"):
		return nil, fmt.Errorf("%s is of a release without weft reload; install a newer one, or restart weft to go back to it", binary.Name())
	case err != nil:
		return nil, fmt.Errorf("%s does not run: %w", binary.Name(), err)
	case json.Unmarshal(output, &answer) != nil || len(answer.Formats) == 0:
		return nil, fmt.Errorf("%s is not a weft binary; install weft there again", binary.Name())
	}
	if err := formats.CheckICM(answer.Formats); err != nil {
		return nil, fmt.Errorf("%s (%s) %w", binary.Name(), answer.Version, err)
	}
	if answer.Refusal != "" {
		return nil, errors.New(answer.Refusal)
	}
	next := &installation{binary: binary, version: answer.Version}
	if next.settings, err = present.Reload(answer.Settings, stored); err != nil {
		return nil, err
	}
	c.reading(func() { _, err = c.frontFrom(next) })
	return next, err
}

// closeUnusedBinaries lets the disk have the space of replaced files back.
func (c *controller) closeUnusedBinaries() {
	c.reloads.held = slices.DeleteFunc(c.reloads.held, func(i *installation) bool {
		if i == c.installed || i == c.front.from || i == c.reloads.fallback ||
			slices.ContainsFunc(c.living(RoleICM), func(p *child) bool { return p.front.from == i }) {
			return false
		}
		i.binary.Close()
		return true
	})
}
