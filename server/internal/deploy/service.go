// Package deploy is the part of central services that keeps applications, their releases and the
// stored settings, and rolls changes out to the instances. Package rollout decides; this one joins
// it to the system database, the lock table, the members and a clock.
package deploy

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/deploy/binaries"
	"github.com/weft/weft/server/internal/deploy/rollout"
	"github.com/weft/weft/server/internal/store"
)

// Options configure a Service.
type Options struct {
	Dir    string        // the state directory
	Policy config.Deploy // stored settings override it
	Logger *slog.Logger
}

// Service is a running deploy service.
type Service struct {
	options Options
	central *central.Server
	db      *store.Store
	shelf   *binaries.Shelf
	known   knownInstances
	untidy  chan struct{}
	threads timeSlices
	moved   *time.Timer // runs returnMemory after the last chunk

	loaded   chan struct{} // closed once shelf and view are there
	unloaded atomic.Pointer[error]

	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// view is what is in the database. Reading it never waits for a change.
	view atomic.Pointer[view]
	// changing is held from the copy of a state until its successor is in view.
	changing sync.Mutex
	runners  map[string]*runner // by application; under changing
	stalls   sync.Map           // by application, why its rollout cannot go on

	done, undone atomic.Uint64 // rollouts
}

// view is one state, and what follows from it.
type view struct {
	*rollout.State
	policy   config.Deploy
	outdated chan struct{} // closed when the next is in view
}

// Open reads the catalog, adds its functions to central services and resumes the rollouts that were running.
// In a cluster it does not wait for the database.
func Open(services *central.Server, options Options) (*Service, error) {
	s := &Service{options: options, central: services, db: services.Store(), untidy: make(chan struct{}, 1), runners: map[string]*runner{}, loaded: make(chan struct{})}
	s.life, s.stop = context.WithCancel(context.Background())
	s.moved = time.AfterFunc(transferPause, s.returnMemory)
	s.moved.Stop()
	if s.db.OpensLate() {
		s.running.Go(s.startLate)
	} else if err := s.start(); err != nil {
		s.stop()
		return nil, err
	}
	s.serve()
	return s, nil
}

// Close leaves running rollouts to the next start.
func (s *Service) Close() {
	defer s.db.Hurry()()
	s.changing.Lock()
	s.stop()
	s.changing.Unlock()
	s.running.Wait()
	s.moved.Stop()
	s.threads.shorten(false) // the process lives on as a follower
	if s.shelf != nil {
		s.shelf.Close()
	}
}

func (s *Service) serve() {
	s.central.Serve(catalog.Describe, protocol.MayJoin, s.whenLoaded(s.describer((*rollout.State).Describe)))
	s.central.Serve(catalog.DescribeStart, protocol.MayJoin, s.whenLoaded(s.describer((*rollout.State).DescribeStart)))
	s.central.Serve(catalog.ReadChunk, protocol.MayJoin, s.whenLoaded(s.readChunk))
	s.central.Serve(catalog.ListSettings, protocol.MayRead, s.whenLoaded(client.JSON(s.listSettings)))
	s.central.Serve(catalog.ReadFigures, protocol.MayReadMetrics, s.whenLoaded(client.JSON(s.figures)))
	s.central.Serve(catalog.ListValues, protocol.MayRead, s.whenLoaded(client.JSON(s.listValues)))
	s.central.ServeGuarded(catalog.ListApps, s.whenLoaded(client.JSON(s.listApps)))
	s.central.ServeGuarded(catalog.ListReleases, s.whenLoaded(client.JSON(s.listReleases)))
	s.central.ServeGuarded(catalog.Begin, s.whenLoaded(client.JSON(s.begin)))
	s.central.ServeGuarded(catalog.Follow, s.whenLoaded(client.JSON(s.follow)))
	s.central.ServeGuarded(catalog.BeginUpload, s.whenLoaded(client.JSON(s.beginUpload)))
	s.central.ServeGuarded(catalog.WriteChunk, s.whenLoaded(s.writeChunk))
	s.central.ServeGuarded(catalog.EndUpload, s.whenLoaded(client.JSON(s.endUpload)))
}

// show puts a state in view. It needs changing.
func (s *Service) show(state *rollout.State) {
	before := s.view.Load()
	next := &view{State: state, outdated: make(chan struct{})}
	if before != nil && before.Apps[rollout.System] == state.Apps[rollout.System] {
		next.policy = before.policy
	} else {
		next.policy = s.policyOf(state)
	}
	if s.view.Store(next); before != nil {
		close(before.outdated)
	}
}

func (s *Service) policyOf(state *rollout.State) config.Deploy {
	local := config.Default()
	local.Deploy = s.options.Policy
	stored := slices.DeleteFunc(state.Settings(), func(setting config.Setting) bool { return !rollout.Under(setting.Key, "deploy") })
	resolved, _ := local.ForInstance(stored) // they were checked when they were stored
	return resolved.Deploy
}

// announce has every instance that is behind ask for its description.
func (s *Service) announce() {
	s.central.Push(catalog.VersionPush, strconv.AppendUint(nil, s.view.Load().Version, 10))
}

func (s *Service) describer(describe func(*rollout.State, string) catalog.Description) client.Function {
	return client.JSON(func(_ context.Context, instance string) (catalog.Description, error) {
		if err := protocol.CheckPlainName("an instance", instance); err != nil {
			return catalog.Description{}, err
		}
		if s.known.see(instance, time.Now()) {
			s.tidySoon()
		}
		return describe(s.view.Load().State, instance), nil
	})
}

// instances returns the members that are instances, by name.
func (s *Service) instances() (live []rollout.Instance) {
	for _, m := range s.central.Members() {
		if m.Kind == protocol.KindInstance {
			live = append(live, rollout.Instance{Name: m.Name, Since: m.Since, Applications: m.Applications})
		}
	}
	return live
}

func (s *Service) instanceNames() (names []string) {
	for _, instance := range s.instances() {
		names = append(names, instance.Name)
	}
	return names
}
