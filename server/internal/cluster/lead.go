package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/feed"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/server/internal/replica"
	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/store"
)

const (
	retryPause   = 10 * time.Millisecond
	failurePause = time.Second

	// supersededName is the value that stops every member of a cluster whose database has passed to another.
	supersededName = "superseded"
)

// term is one run of central services.
type term struct {
	life    context.Context
	inlets  map[memberlink.Purpose]*feed.Listener
	serving <-chan struct{}
	confirm func() error // that the member still leads
}

func (m *member) keepLeading() {
	for m.life.Err() == nil {
		leader, _, reign := m.node.Leader()
		if leader.ID != m.identity.Self.ID {
			select {
			case <-reign.Done():
			case <-m.life.Done():
			}
			continue
		}
		leadership, err := m.node.Lead(reign)
		if err != nil { // as during a hand-over
			waits.Sleep(m.life, retryPause)
			continue
		}
		if err = m.serve(leadership); m.life.Err() != nil {
			m.node.Retire()
		}
		if leadership.End(); err != nil {
			m.log.Error("this member cannot serve as the leader", "error", err)
			waits.Sleep(m.life, failurePause)
			m.node.StepDown()
		}
	}
}

// serve returns nil if the term ended only because the leadership or the member did.
func (m *member) serve(leadership *replica.Leadership) error {
	if m.superseded() {
		return nil
	}
	life, end := context.WithCancel(leadership.Context())
	defer end()
	defer context.AfterFunc(m.life, end)()
	clients, admin := feed.New(m.address), feed.New(m.Admin.Addr())
	defer clients.Close()
	defer admin.Close()
	serving := make(chan struct{})
	m.term.Store(&term{life, map[memberlink.Purpose]*feed.Listener{memberlink.Client: clients, memberlink.Admin: admin}, serving, leadership.Commit})
	defer m.term.Store(nil) // or else it would keep the discarded table in memory

	options := m.Central
	options.Leadership, options.Term, options.Listener, options.OwnsProcess = leadership, leadership.Number(), clients, false
	options.Shared, options.Members = values{leadership, shared.Files(options.Dir)}, m.addresses
	options.Extend = m.serveFunctions
	services, err := m.Serve(life, options, admin, func() { close(serving) })
	if life.Err() != nil {
		return nil
	}
	// A leader that is refused the database from the first, yet can still commit, leads a cluster that has been replaced.
	if errors.Is(err, store.ErrFenced) && (services == nil || !waits.Over(services.Store().Reached())) && leadership.Put(life, supersededName, []byte(err.Error())) == nil {
		_ = leadership.Commit() // which tells the others that it is committed
	}
	if errors.Is(err, store.ErrFenced) {
		return nil
	}
	return err
}

// superseded bars the member if its cluster has been replaced.
func (m *member) superseded() bool {
	reason := m.node.Values()[supersededName]
	if reason != nil {
		m.bar(fmt.Sprintf("this member's cluster has been replaced, by a recovery or a restore (%s)", reason))
	}
	return reason != nil
}

func (m *member) addresses() (leader string, all []string) {
	for _, status := range m.node.Members() {
		all = append(all, status.Address)
	}
	return m.identity.Self.Address, all
}

// values has the leader's own files changed by the time that Put returns.
type values struct {
	*replica.Leadership
	files shared.Files
}

func (v values) Put(ctx context.Context, name string, value []byte) error {
	err := v.Leadership.Put(ctx, name, value)
	if err == nil && slices.Contains(central.SharedFiles, name) {
		_ = v.files.Put(ctx, name, value) // keepHouse tries again
	}
	return err
}
