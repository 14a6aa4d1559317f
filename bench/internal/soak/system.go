package soak

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/bench/internal/stamp"
)

// Each system has two applications. Only the second is deployed again, and has its workers killed.
const steadyApp, changingApp = "steady", "changing"

// patience bounds a command or an operation. It is long because only a failing run spends it.
const patience = 2 * time.Minute

// config has the database reach its full number of releases during the warm-up.
const config = "[deploy]\nkeep_releases = 3\n"

// event is something that is done to a system.
type event struct {
	name string
	// excuses are the applications whose operations may fail meanwhile.
	excuses []string
	do      func(*system, context.Context) error
}

var (
	killWorker  = event{"kill -9 of a worker", []string{changingApp}, killing(servers.RoleWorker, changingApp)}
	killICM     = event{"kill -9 of the ICM", []string{steadyApp, changingApp}, killing(servers.RoleICM, "")}
	killCentral = event{"kill -9 of central services", []string{steadyApp, changingApp}, killing(servers.RoleCentral, "")}
	deploy      = event{"weft deploy", nil, func(s *system, ctx context.Context) error { return s.deploy(ctx, changingApp) }}
	reload      = event{"weft reload", nil, func(s *system, ctx context.Context) error { return s.run(ctx, "reload") }}
)

// system is a "weft up" with the events that it goes through in turn.
type system struct {
	*servers.Weft
	name   string
	events []event
	// lasting are the processes that no event replaces.
	lasting []string

	app      []byte
	binary   string // where the next release is written
	releases int
	// harms is odd while an application's operations may fail.
	harms map[string]*atomic.Int64
}

// newSystems returns one in which everything is replaced, and one whose ICM and central services
// last, since a process that is killed takes its leaks with it.
func newSystems() []*system {
	const controller, worker = "controller", steadyApp + "/1"
	return []*system{
		{name: "calm", events: []event{killWorker, killWorker, deploy, killWorker}, lasting: []string{controller, servers.RoleCentral, servers.RoleICM, worker}},
		{name: "rough", events: []event{killICM, deploy, killCentral, killWorker, reload}, lasting: []string{controller, worker}},
	}
}

func (s *system) start(ctx context.Context, r *rig.Rig, build servers.Build, app []byte) (err error) {
	s.app, s.harms = app, map[string]*atomic.Int64{steadyApp: {}, changingApp: {}}
	scratch, err := r.TempDir()
	if err != nil {
		return err
	}
	s.binary = filepath.Join(scratch, "release")
	if s.Weft, err = build.NewSystem(r, servers.Setup{Name: s.name, CPUs: r.Placements[0].Server}); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(s.Dir, "weft.toml"), []byte(config), 0o600); err != nil {
		return err
	}
	if err := s.Up(ctx, func() error { return s.run(ctx, "apps") }); err != nil {
		return err
	}
	for _, name := range []string{steadyApp, changingApp} {
		if err := s.deploy(ctx, name, "--create", "--route", hostOf(name)); err != nil {
			return err
		}
	}
	return s.run(ctx, "scale", changingApp, "2")
}

// hostOf is the Host of an application's requests. It is never looked up.
func hostOf(app string) string { return app + ".test" }

// output runs a weft command.
func (s *system) output(ctx context.Context, name string, args ...string) ([]byte, error) {
	var output, complaint bytes.Buffer
	cmd := s.Command(name, args...)
	cmd.Stdout, cmd.Stderr = &output, &complaint
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := cmd.Start()
	if err == nil {
		defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })() // it may have ended
		err = cmd.Wait()
	}
	if err != nil {
		return nil, fmt.Errorf("weft %s %s: %w: %s", name, strings.Join(args, " "), err, bytes.TrimSpace(complaint.Bytes()))
	}
	return output.Bytes(), nil
}

func (s *system) run(ctx context.Context, name string, args ...string) error {
	_, err := s.output(ctx, name, args...)
	return err
}

// deploy rolls out a binary that the system has not seen.
func (s *system) deploy(ctx context.Context, app string, flags ...string) error {
	s.releases++
	if err := os.WriteFile(s.binary, slices.Concat(s.app, []byte(stamp.Of(s.releases))), 0o700); err != nil {
		return err
	}
	return s.run(ctx, "deploy", append(flags, "--name", app, s.binary, app)...)
}

func serves(row servers.Status) bool { return row.State == "running" && row.PID > 0 }

// killing kills one of the processes of a role, and waits until the system is whole again.
func killing(role, app string) func(*system, context.Context) error {
	return func(s *system, ctx context.Context) error {
		rows, err := s.Processes()
		if err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, func(row servers.Status) bool {
			return row.Role != role || app != "" && row.App != app || !serves(row)
		})
		if len(rows) == 0 {
			return fmt.Errorf("no %s is running", role)
		}
		victim := rows[rand.N(len(rows))]
		if err := syscall.Kill(victim.PID, syscall.SIGKILL); err != nil {
			return os.NewSyscallError("kill", err)
		}
		return s.awaitSuccessor(ctx, victim)
	}
}

func (s *system) awaitSuccessor(ctx context.Context, victim servers.Status) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for rig.Sleep(ctx, 200*time.Millisecond) == nil {
		rows, _ := s.Processes() // it is asked again
		if slices.ContainsFunc(rows, func(row servers.Status) bool { return row.Name == victim.Name && row.PID != victim.PID && serves(row) }) {
			return nil
		}
	}
	return fmt.Errorf("%s was not replaced: %w", victim.Name, context.Cause(ctx))
}

// aftermath is the time that clients get to find a successor.
const aftermath = 2 * time.Second

// suffer goes through one event.
func (s *system) suffer(ctx context.Context, e event) error {
	for _, app := range e.excuses {
		s.harms[app].Add(1)
		defer s.harms[app].Add(1)
	}
	if err := e.do(s, ctx); err != nil {
		return err
	}
	return rig.Sleep(ctx, aftermath)
}
