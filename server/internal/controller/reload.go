package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/version"
)

// This file replaces the ICM with one of the installed binary and configuration. linger.go has what becomes of the old one.

const (
	pathReload          = "/reload"
	actionReload Action = "reload"
)

// ReloadOrder is what "weft reload" asks for.
type ReloadOrder struct {
	// CheckOnly changes nothing, and says what a reload would do.
	CheckOnly bool `json:"check_only,omitzero"`
}

// Reloaded is what a reload has done.
type Reloaded struct {
	Binary            string             `json:"binary"`
	Version           string             `json:"version"`
	ControllerVersion string             `json:"controller_version"`
	PID               int                `json:"pid,omitzero"`       // of the new ICM
	Listeners         []string           `json:"listeners,omitzero"` // as URLs
	Applied           []string           `json:"applied"`
	Unapplied         []config.Unapplied `json:"unapplied"`
}

// reloads is what the controller needs for them.
type reloads struct {
	binaryPath, configFile string
	turn                   sync.Mutex // held through a reload

	// The controller's mutex guards these.
	held     []*installation // whose binaries are open
	fallback *installation   // while a reload may yet fail
}

// Reload has the directory's instance serve with the binary and the configuration that are installed now.
func (c Client) Reload(ctx context.Context, order ReloadOrder) (Reloaded, error) {
	sockets, err := c.sockets(ctx)
	if err != nil {
		return Reloaded{}, err
	} else if !slices.Contains(sockets, instanceSocket) {
		return Reloaded{}, fmt.Errorf("%s has only central services, and a reload replaces an ICM; to upgrade them, restart weft central", c.Dir)
	}
	reloaded, err := ask[Reloaded](ctx, c.Dir, instanceSocket, pathReload, order)
	if errors.Is(err, errOtherRelease) {
		err = fmt.Errorf("the controller in %s is of a release without weft reload; restart weft to upgrade it", c.Dir)
	}
	return reloaded, err
}

func (c *controller) reloadAudited(ctx context.Context, order ReloadOrder) (Reloaded, error) {
	done, err := c.reload(ctx, order)
	if order.CheckOnly {
		return done, err
	} else if err != nil {
		c.log.Error("not reloaded", "reason", err)
		return done, c.audit(actionReload, "weft reload", fmt.Errorf("not reloaded: %w", err))
	}
	c.log.Info("reloaded", "binary", done.Binary, "version", done.Version, "applied", strings.Join(done.Applied, ","))
	details := []string{"weft reload to " + done.Version}
	if len(done.Applied) > 0 {
		details = append(details, "applied "+strings.Join(done.Applied, ", "))
	}
	for _, left := range done.Unapplied {
		c.log.Warn("a changed setting is not applied", "key", left.Key, "reason", left.Reason)
		details = append(details, "not applied "+left.Key)
	}
	return done, c.audit(actionReload, strings.Join(details, "; "), nil)
}

// reload goes on without its caller once the new ICM has been started.
func (c *controller) reload(ctx context.Context, order ReloadOrder) (done Reloaded, err error) {
	c.reloads.turn.Lock()
	defer c.reloads.turn.Unlock()
	if err := c.takesOrders(); err != nil {
		return done, err
	}
	binary, err := openInstalled(c.reloads.binaryPath)
	if err != nil {
		return done, err
	}
	next, err := c.examine(ctx, binary)
	if err == nil && !order.CheckOnly {
		err = c.makeRoomToLinger(ctx)
	}
	if err != nil {
		binary.Close()
		return done, err
	}
	done = Reloaded{
		Binary: binary.Name(), Version: next.version, ControllerVersion: version.Weft(),
		Applied: next.settings.Applied, Unapplied: next.settings.Unapplied,
	}
	if order.CheckOnly {
		return done, binary.Close()
	}
	if done.PID, err = c.install(next); err != nil {
		return done, err
	}
	c.reading(func() {
		for _, p := range c.ports.of(httpKey) {
			done.Listeners = append(done.Listeners, p.url)
		}
	})
	defer c.report()                // logon groups tell clients the HTTP address
	return done, c.expect(ctx, nil) // once the old ICM has answered, it takes no more connections
}

// install returns the process ID of the new ICM once that serves, or else leaves all as it was.
func (c *controller) install(next *installation) (pid int, err error) {
	u := c.icm
	var earlier *front
	var lastID int
	var lastFailure *Exit
	c.locked(func() {
		c.reloads.held, c.reloads.fallback, earlier = append(c.reloads.held, next), c.installed, c.front
		var wanted *front
		if c.unwanted(u) {
			err = c.whyUnwanted(u)
		} else if wanted, err = c.frontFrom(next); err == nil {
			err = c.addListeners(next.settings.HTTP.Listeners)
		}
		if err != nil {
			return
		}
		lastID, lastFailure = c.lastID, u.lastFailure
		if c.installed, c.front = next, wanted; u.current == nil {
			c.spawn(u) // followFront replaces only one that serves
		}
	})
	c.await(func() bool {
		switch {
		case err != nil:
		case u.serves() && u.current.front.from == next:
			pid = u.current.process.Pid
		case c.unwanted(u):
			err = c.whyUnwanted(u)
		case u.failedSince(lastFailure, lastID), c.front.from != next: // the end of an older ICM can hide the failure, but not keepFront
			err = u.startFailure(u.lastFailure, u.serves())
		default:
			return false
		}
		return true
	})
	c.locked(func() {
		if err != nil {
			if c.installed = c.reloads.fallback; c.front.from == next {
				c.front = earlier
			}
			c.reconcileFront(false) // a setting may have been stored meanwhile
		}
		c.reloads.fallback = nil
		c.keepListeners(c.installed.settings.HTTP.Listeners)
	})
	return pid, err
}
