package servers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/weft/weft/bench/internal/rig"
)

// NewSystem returns an empty state directory and free ports, for Up.
func (b Build) NewSystem(r *rig.Rig, setup Setup) (*Weft, error) {
	w, err := b.prepare(r, setup)
	if err == nil {
		w.Address = loopback(httpPortBase + w.Number)
	}
	return w, err
}

// Up runs "weft up" with these arguments, and calls ready until it succeeds. It can run again after Stop.
func (w *Weft) Up(ctx context.Context, ready func() error, args ...string) error {
	w.processes = nil
	return w.startFront(ctx, w.rig, w.setup.CPUs, w.serverCommand("up", args...), ready)
}

// Join runs a "weft instance" without a binary in the system of central.
func (b Build) Join(ctx context.Context, central *Weft, setup Setup) (*Weft, error) {
	w, err := b.NewSystem(central.rig, setup)
	if err != nil {
		return nil, err
	}
	cmd := w.serverCommand("instance", "--central", central.CentralAddress().String())
	cmd.Env = append(cmd.Env, "WEFT_TOKEN_FILE="+filepath.Join(central.Dir, adminTokenFile))
	return w, w.startFront(ctx, w.rig, setup.CPUs, cmd, w.answers(ctx, "/_weft/live"))
}

// Run runs a weft command to its end, on the system's CPUs.
func (w *Weft) Run(ctx context.Context, name string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, commandPatience)
	defer cancel()
	p, err := w.rig.Start(w.setup.CPUs, w.Command(name, args...))
	if err != nil {
		return err
	}
	return p.Finish(ctx)
}

// commandPatience covers a large deploy under load.
const commandPatience = 4 * rig.Patience

// AwaitStored waits until the database has a current release. A slow "weft up" serves its binary before that.
func (w *Weft) AwaitStored(ctx context.Context) error {
	return w.Until(ctx, func() error {
		output, err := w.Command("releases", "--json").Output()
		if err != nil {
			return fmt.Errorf("weft releases: %w", err)
		}
		var releases []struct{ State string }
		if err := json.Unmarshal(output, &releases); err != nil {
			return fmt.Errorf("weft releases: %w", err)
		}
		if !slices.Contains(releases, struct{ State string }{"current"}) {
			return errors.New("no release is current")
		}
		return nil
	})
}
