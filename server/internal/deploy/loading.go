package deploy

import (
	"context"
	"errors"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/deploy/binaries"
)

// loadWait is how long a call waits for the catalog, once the database has been reached.
const loadWait = 2 * time.Second

// start reads the catalog and resumes the rollouts that were running.
func (s *Service) start() error {
	state, err := s.load()
	if err != nil {
		return err
	}
	shelf, err := binaries.Open(s.life, s.db, s.options.Dir)
	if err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	s.shelf = shelf
	s.show(state)
	if state.Version > 0 {
		// The database may be an older copy than the one that the instances know.
		next := state.Clone()
		next.Touch(time.Now())
		_ = s.commit(next, nil, nil) // a database that is full can still be read
	}
	close(s.loaded)
	s.announce()
	for name, app := range state.Apps {
		if app.Rollout != nil {
			s.options.Logger.Info("resuming a rollout", "app", name, "action", app.Rollout.Action)
			s.launch(name, nil)
		}
	}
	s.tidySoon()
	s.running.Go(s.keepTidy)
	return nil
}

// startLate is for a leader, who serves locks without waiting for the database.
func (s *Service) startLate() {
	select {
	case <-s.db.Reached():
	case <-s.life.Done():
	}
	for s.life.Err() == nil {
		err := s.start()
		if err == nil {
			return
		}
		if s.unloaded.Swap(&err) == nil && s.life.Err() == nil {
			s.options.Logger.Error("applications and settings cannot be read yet", "error", err)
		}
		waits.Sleep(s.life, stallPause)
	}
}

// whenLoaded makes a function wait briefly for the catalog, and else tell its caller to try again.
func (s *Service) whenLoaded(function client.Function) client.Function {
	return func(ctx context.Context, input []byte) ([]byte, error) {
		if err := s.awaitCatalog(ctx); err != nil {
			return nil, protocol.NotRun(protocol.CallUnavailable, "%v", err)
		}
		return function(ctx, input)
	}
}

func (s *Service) awaitCatalog(ctx context.Context) error {
	if err := s.db.Await(ctx); err != nil {
		return err
	}
	select {
	case <-s.loaded:
		return nil
	case <-ctx.Done():
	case <-time.After(loadWait):
	}
	if cause := s.unloaded.Load(); cause != nil {
		return *cause
	}
	return errors.New("the new leader of central services is still reading the applications")
}
