// Package offline is run level 1, offline deployment: it puts the binary that "weft up"
// was given, and those in the drop folder, into the system database.
package offline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/deploy/deployclient"
	"github.com/weft/weft/server/internal/executable"
)

// The database remembers what each giver gave last, so that giving it again undoes no deploy.
const (
	giverUp   = "up"
	giverDrop = "drop"
)

// Gift is a file, and what its giver says of the application.
type Gift struct {
	Name, Path string
	Args       []string
	Env        map[string]string
	Settings   []config.Setting
	// Digest is what the file held when it had this Stamp, if that is known.
	Digest catalog.Digest
	Stamp  executable.Stamp
}

// GiftOf returns the application that completed settings name.
func GiftOf(settings config.Config) Gift {
	app := settings.App
	return Gift{Name: app.Name, Path: app.Binary, Args: app.Args, Env: app.Env, Settings: settings.Given()}
}

// Order is the work of one run.
type Order struct {
	// Instance runs the one-time steps, if it is not empty.
	Instance string
	Given    *Gift
	DropDir  string
	// Impatient ends the run at a file that would have to wait for its turn.
	Impatient bool
}

// Outcome is how a run went.
type Outcome struct {
	// Deployed says that the given binary has led to a rollout, and Refusal why it has not become a release.
	Deployed bool
	Refusal  string
	// Failures say why binaries of the drop folder have not.
	Failures []string
	// Interrupted says that central services went away, so the run should be repeated.
	Interrupted bool
	// Postponed says why an impatient run has ended early, and should be repeated.
	Postponed string
}

// Deploy carries out an order. No file's failure keeps another from being deployed.
func Deploy(ctx context.Context, order Order, central client.Callable, log *slog.Logger) (outcome Outcome) {
	deploy := func(gift Gift, giver catalog.Offline) (deployed bool, refusal string) {
		giver.Instance, giver.Settings = order.Instance, gift.Settings
		// Repeating the run must not repeat a failure.
		impatient := order.Impatient && outcome.Refusal == "" && len(outcome.Failures) == 0
		deployed, err := gift.deploy(ctx, deployclient.Client{Central: central, Impatient: impatient}, giver, log)
		if errors.Is(err, deployclient.ErrBusy) {
			outcome.Postponed = fmt.Sprintf("%s is not deployed yet: %v", gift.Path, err)
		}
		if err == nil || outcome.Postponed != "" {
			return deployed, ""
		}
		outcome.Interrupted = outcome.Interrupted || errors.Is(err, client.ErrCallUnavailable) || errors.Is(err, client.ErrCallLost)
		reason, _, _ := strings.Cut(err.Error(), "\n") // the rest is stderr, which has been shown
		log.Error("not deployed", "file", gift.Path, "reason", reason)
		return false, err.Error()
	}
	if order.Given != nil {
		outcome.Deployed, outcome.Refusal = deploy(*order.Given, catalog.Offline{Giver: giverUp, Sole: true})
	}
	for _, gift := range scan(order.DropDir, log) {
		if outcome.Postponed != "" {
			break
		}
		if _, refusal := deploy(gift, catalog.Offline{Giver: giverDrop}); refusal != "" {
			outcome.Failures = append(outcome.Failures, gift.Path+": "+refusal)
		}
	}
	return outcome
}

func (g Gift) deploy(ctx context.Context, deployer deployclient.Client, giver catalog.Offline, log *slog.Logger) (deployed bool, err error) {
	file, err := executable.Open(g.Path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	if err := executable.RunsHere(file.Binary); err != nil {
		return false, fmt.Errorf("%s %w", g.Path, err)
	}
	if file.Stamp == g.Stamp {
		file.Binary.Digest = g.Digest
	}
	deployer.Told = func(event catalog.Event) {
		level := slog.LevelInfo
		if event.Warning {
			level = slog.LevelWarn
		}
		log.Log(ctx, level, event.Text, "app", g.Name)
	}
	progress, err := deployer.Deploy(ctx, catalog.Request{App: g.Name, Deployment: catalog.Deployment{Args: g.Args, Env: g.Env, Offline: &giver}}, file)
	if progress.Unchanged { // central services log the others
		log.Info(progress.Result, "file", g.Path)
	}
	return err == nil && !progress.Unchanged, err
}
