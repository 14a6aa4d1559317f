package deploy

import (
	"context"
	"strings"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/deploy/rollout"
	"github.com/weft/weft/server/internal/store"
)

// LockName is that of the lock which a rollout holds, with its application as the key.
const LockName = central.DeployLock

// lockTTL is how long a crash between taking the lock and recording its owner holds up the next rollout.
const lockTTL = 3 * time.Second

// lock is a rollout's fenced lock.
type lock struct {
	id    string
	owner central.Owner
	fence store.Fence
	// held ends when the lock is lost or released.
	held context.Context
	end  context.CancelFunc
}

// tryLock takes an application's lock, or for the system that of all. It needs changing.
func (s *Service) tryLock(app string) (*lock, error) {
	id, err := s.central.OpenOwner(lockTTL, protocol.Identity{Label: strings.TrimSpace("rollout " + app)}, "", "")
	if err != nil {
		return nil, err
	}
	l, request := &lock{id: id, owner: s.central.Owner(id, ""), fence: store.Fence{Name: "deploy " + app}}, client.Exclusive(LockName, app)
	if app == rollout.System {
		request = client.Exclusive(LockName)
	}
	l.held, l.end = context.WithCancel(s.life)
	if l.fence.Token, err = l.owner.Lock(s.life, []protocol.Lock{request}, 0); err != nil {
		l.release()
		return nil, err
	}
	s.running.Go(func() {
		for waits.Sleep(l.held, lockTTL/6) {
			if _, lost, err := l.owner.Renew(); err != nil || len(lost) > 0 {
				l.end()
			}
		}
	})
	return l, nil
}

func (l *lock) release() {
	l.end()
	_ = l.owner.End() // or else it has ended, or will with its lease
}
