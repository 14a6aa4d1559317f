package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/deploy/rollout"
	"github.com/weft/weft/server/internal/store"
)

// followWait is how long Follow holds a call that has no news.
const followWait = 10 * time.Second

var errStopping = protocol.NotRun(protocol.CallUnavailable, "central services are stopping")

func isAdmin(ctx context.Context) bool { return central.Require(ctx, protocol.MayAdminister) == nil }

// mayDeploy is the check for all that a deploy token may do to its application.
func mayDeploy(ctx context.Context, app string) error {
	if app == rollout.System {
		return central.Require(ctx, protocol.MayAdminister)
	}
	return central.Require(ctx, protocol.MayDeploy(app))
}

// authorize keeps a deploy token to the releases of its application. Settings could give it another's requests, user or secrets.
func authorize(ctx context.Context, v *view, r catalog.Request) error {
	var stored []config.Setting
	if app := v.Apps[r.App]; app != nil {
		stored = app.Target.Settings
	}
	setsNew := slices.ContainsFunc(r.Set, func(s config.Setting) bool { return s.Source != config.FromDatabase || !slices.Contains(stored, s) })
	aboutReleases := r.Kind == catalog.Deploy || r.Kind == catalog.Rollback || r.Kind == catalog.Promote
	if !aboutReleases || setsNew || len(r.Unset) > 0 || r.Deployment.Offline != nil {
		return central.Require(ctx, protocol.MayAdminister)
	}
	return mayDeploy(ctx, r.App)
}

func (s *Service) begin(ctx context.Context, request catalog.Request) (catalog.Reception, error) {
	if err := protocol.CheckPlainName("a request", request.ID); err != nil {
		return catalog.Reception{}, err
	}
	// A token that may not ask takes no turn, and fills no log.
	if err := authorize(ctx, s.view.Load(), request); err != nil {
		return catalog.Reception{}, err
	}
	reception, err := s.receive(ctx, request)
	if errors.Is(err, store.ErrOutcomeUnknown) {
		err = s.disown(request, err)
	}
	if err != nil && s.life.Err() != nil {
		return reception, errStopping
	} else if err != nil {
		s.central.Audit(ctx, auditAction(request), request.App, auditDetail(request, 0), err)
	}
	return reception, err
}

// disown has a rollout that may have been recorded overwritten, so that no later start resumes it.
func (s *Service) disown(request catalog.Request, cause error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	v := s.view.Load()
	var record []byte
	if app := v.Apps[request.App]; app != nil {
		record = encode(app)
	}
	if s.db.Change(s.life, func(tx *store.Tx) error { return putRecords(tx, v.Version, map[string][]byte{request.App: record}) }) != nil {
		return fmt.Errorf("%w; if it was recorded, the next start of central services carries it out", cause)
	}
	return cause
}

func (s *Service) receive(ctx context.Context, request catalog.Request) (catalog.Reception, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	v := s.view.Load()
	if s.life.Err() != nil {
		return catalog.Reception{}, errStopping
	}
	if progress, err := s.progressOf(ctx, v, request.ID); err != nil || progress != nil {
		if err == nil {
			err = mayDeploy(ctx, progress.App)
		}
		return catalog.Reception{Progress: progress}, err
	}
	if err := s.checkInstances(request.Set); err != nil {
		return catalog.Reception{}, err
	}
	order := rollout.Order{Request: request, By: client.CallerOf(ctx).Token, Now: time.Now(), Known: s.allInstances()}
	// To know a digest is not to have the binary, which may be another application's.
	digest, app := request.Deployment.Digest, v.Apps[request.App]
	if isAdmin(ctx) || app != nil && app.Uses(digest) || s.shelf.Claimed(request.App, digest) {
		order.Binary = s.shelf.Find(digest)
	}
	next := v.Clone()
	reception, changed, err := next.Begin(order)
	if err != nil || !changed {
		return reception, err
	}
	audit := func(tx *store.Tx) error {
		release := next.Apps[request.App].Rollout.Release
		return tx.Audit(store.AuditEntry{Who: order.By, Action: auditAction(request), Target: request.App, Detail: auditDetail(request, release)})
	}
	if running := s.runners[request.App]; running != nil {
		return running.interrupt(next, reception, audit)
	}
	held, err := s.tryLock(request.App)
	if err != nil {
		return lockRefusal(err)
	}
	next.Apps[request.App].Rollout.Owner = held.id
	if err := s.commit(next, held, audit); err != nil {
		held.release()
		return catalog.Reception{}, err
	}
	s.shelf.Settle(request.App, digest)
	s.launch(request.App, held)
	return reception, nil
}

func lockRefusal(err error) (catalog.Reception, error) {
	if errors.Is(err, client.ErrConflict) || errors.Is(err, client.ErrUnavailable) {
		return catalog.Reception{WaitFor: "the lock " + LockName + "; weft locks shows who holds it"}, nil
	}
	return catalog.Reception{}, fmt.Errorf("cannot take the lock %s: %w", LockName, err)
}

// checkInstances refuses a setting for an instance that the system has never had, which is a typing mistake.
// app.instances may name those that are yet to join, but not only those, which would stop the application.
func (s *Service) checkInstances(settings []config.Setting) error {
	for _, setting := range settings {
		var named []string
		if setting.Instance != "" {
			named = []string{setting.Instance}
		} else if setting.Key == "app.instances" {
			_ = json.Unmarshal(setting.JSON(), &named) // the rollout refuses what is no list
		}
		if len(named) == 0 {
			continue
		}
		if known := s.allInstances(); !slices.ContainsFunc(named, func(name string) bool { return slices.Contains(known, name) }) {
			return errors.New(nearmatch.Unknown("instance", named[0], known) + "; weft instances lists them")
		}
	}
	return nil
}

func auditAction(r catalog.Request) string {
	switch {
	case r.Kind != catalog.Configure:
		return string(r.Kind)
	case len(r.Set) == 0:
		return "config unset"
	}
	return "config set"
}

// auditDetail names keys and variables, but no values.
func auditDetail(r catalog.Request, release int) string {
	var parts []string
	add := func(present bool, format string, args ...any) {
		if present {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	d := r.Deployment
	add(release != 0, "release %d", release)
	add(d.Digest != "", "binary %.12s", d.Digest)
	add(d.CanaryPercent != 0, "canary %d%%", d.CanaryPercent)
	add(len(d.Env) > 0, "env %s", strings.Join(slices.Sorted(maps.Keys(d.Env)), " "))
	if d.Offline != nil {
		add(true, "given by %s", d.Offline.Giver)
	}
	for _, setting := range slices.Concat(r.Set, r.Unset) {
		add(setting.Instance == "", "%s", setting.Key)
		add(setting.Instance != "", "%s on %s", setting.Key, setting.Instance)
	}
	return strings.Join(parts, ", ")
}

func (s *Service) follow(ctx context.Context, cursor catalog.Cursor) (catalog.Progress, error) {
	quiet := time.After(followWait)
	for {
		v := s.view.Load()
		progress, err := s.progressOf(ctx, v, cursor.ID)
		switch {
		case errors.Is(err, store.ErrUnavailable), err != nil && s.life.Err() != nil:
			return catalog.Progress{}, protocol.NotRun(protocol.CallUnavailable, "%v", err)
		case err != nil:
			return catalog.Progress{}, err
		case progress == nil:
			return catalog.Progress{}, errors.New("the system database has no record of this change")
		}
		if err := mayDeploy(ctx, progress.App); err != nil {
			return catalog.Progress{}, err
		}
		if progress.Ended || len(progress.Events) > cursor.Events || (progress.Stalled != "") != cursor.Stalled {
			return *progress, nil
		}
		select {
		case <-v.outdated:
		case <-quiet:
			return *progress, nil
		case <-ctx.Done():
			return catalog.Progress{}, ctx.Err()
		}
	}
}
