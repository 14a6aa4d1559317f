package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/statedir"
)

const (
	// maxRevocations is how many dead workers are remembered while central
	// services are away. The locks of any more end with their leases.
	maxRevocations  = 4096
	revocationPause = 250 * time.Millisecond
)

// access is the controller's way to central services, which it reaches as any
// client does. It gives each worker a credential, and revokes it, with its locks,
// once the worker is gone.
type access struct {
	address  string
	instance string
	tokens   client.TokenSource
	log      *slog.Logger

	standing atomic.Pointer[client.Client]
	keys     atomic.Pointer[credentials.CallKeys]
	issued   issuedCredentials

	due       chan string // names of tokens
	unrevoked sync.WaitGroup
	close     context.CancelFunc
}

// openAccess is for the central services in a state directory.
func openAccess(dir string, log *slog.Logger) (*access, error) {
	set, err := credentials.Load(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot load the credentials: %w", err)
	}
	address, err := statedir.Address(dir, central.SocketName)
	if err != nil {
		return nil, err
	}
	a, err := joinAccess(address, client.TokenFile(filepath.Join(dir, credentials.AdminFile)), log)
	if err == nil {
		a.keys.Store(new(credentials.LocalCallKeys(set.Admin, set.Client)))
	}
	return a, err
}

// joinAccess is for central services elsewhere. It does not connect yet.
func joinAccess(address string, tokens client.TokenSource, log *slog.Logger) (*access, error) {
	token, err := tokens()
	if err != nil {
		return nil, err
	}
	a := &access{address: address, tokens: tokens, log: log, due: make(chan string, maxRevocations)}
	a.keys.Store(new(credentials.LocalCallKeys(token)))
	var life context.Context
	life, a.close = context.WithCancel(context.Background())
	go a.keepRevoking(life)
	go a.followToken(life)
	return a, nil
}

// dial makes the controller's standing connection, which revocations use too while it is open.
func (a *access) dial(ctx context.Context, options ...client.Option) (*client.Client, error) {
	c, err := a.connect(ctx, options...)
	if err == nil {
		a.standing.Store(c)
	}
	return c, err
}

func (a *access) connect(ctx context.Context, options ...client.Option) (*client.Client, error) {
	base := []client.Option{client.WithTokenSource(a.tokens), client.WithLabel(string(RoleController)), client.WithDialer(statedir.DialAddress)}
	return client.Dial(ctx, a.withMembers(a.address), append(base, options...)...)
}

// withMembers adds a cluster's members to an address, so that a new process connects whichever of them is down.
func (a *access) withMembers(address string) string {
	if c := a.standing.Load(); c != nil {
		for _, member := range c.Cluster() {
			if !slices.Contains(strings.Split(address, ","), member) {
				address += "," + member
			}
		}
	}
	return address
}

// pushed takes the call keys that central services push to an instance.
func (a *access) pushed(data []byte) {
	var keys credentials.CallKeys
	if err := json.Unmarshal(data, &keys); err != nil {
		a.log.Error("cannot read the call keys from central services", "error", err)
		return
	}
	a.keys.Store(&keys)
	a.reload()
}

// recall takes the keys of a local copy, unless central services have pushed theirs.
func (a *access) recall(keys credentials.CallKeys) {
	if own := a.keys.Load(); own.Partial && len(keys.Tokens) > 0 {
		keys.Tokens, keys.Partial = maps.Clone(keys.Tokens), true
		for name, entry := range own.Tokens {
			if _, known := keys.Tokens[name]; !known {
				keys.Tokens[name] = entry
			}
		}
		a.keys.CompareAndSwap(own, &keys)
	}
}

// callKeys returns the keys that were pushed last, or until then those of the tokens at hand.
func (a *access) callKeys() credentials.CallKeys { return *a.keys.Load() }

// revoke has a credential revoked as soon as central services can be reached.
func (a *access) revoke(name string) {
	a.forget(name)
	a.unrevoked.Add(1)
	select {
	case a.due <- name:
	default:
		a.unrevoked.Done()
	}
}

func (a *access) awaitRevocations(timeout time.Duration) { waitAtMost(timeout, a.unrevoked.Wait) }

func (a *access) keepRevoking(life context.Context) {
	for {
		select {
		case name := <-a.due:
			for told := false; life.Err() == nil; time.Sleep(revocationPause) {
				err := a.revokeNow(life, name)
				if err != nil && !told && life.Err() == nil {
					a.log.Warn("cannot free the locks of a worker yet", "error", err)
					told = true
				}
				if err == nil || errors.Is(err, client.ErrForbidden) {
					break
				}
			}
			a.unrevoked.Done()
		case <-life.Done():
			return
		}
	}
}

func (a *access) revokeNow(ctx context.Context, name string) error {
	if c := a.standing.Load(); c != nil {
		if _, err := c.Revoke(ctx, name); !errors.Is(err, client.ErrClosed) {
			return err
		}
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.Revoke(ctx, name)
	return err
}
