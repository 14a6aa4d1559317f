package controller

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/metrics"
	"github.com/weft/weft/server/internal/orders"
	"github.com/weft/weft/server/internal/replica"
)

// This file is the page of metrics of central services.

const (
	pathMetrics = "/metrics"
	// functionMetrics is a controller's: nothing, to its page in gzip.
	functionMetrics = "weft.metrics"

	pageTimeout = workerScrapeTimeout + 3*time.Second
	// maxRelayedPage bounds what an instance's answer may unpack to.
	maxRelayedPage = 256 << 20
)

func (c *controller) packedPage(ctx context.Context, _ []byte) ([]byte, error) {
	return metrics.Pack(c.scrape(ctx)), nil
}

func (s switchboard) scrape(ctx context.Context, instance string) (http.Handler, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if instance != "" {
		return s.relayScrape(ctx, instance)
	}
	sockets, _ := Client{s.dir}.sockets(ctx) // our controller has one
	texts := make([][]byte, len(sockets))
	var asking sync.WaitGroup
	for i, socket := range sockets {
		asking.Go(func() { texts[i], _ = ask[[]byte](ctx, s.dir, socket, pathMetrics, struct{}{}) })
	}
	page := metrics.NewPage()
	own := page.With("member", s.addCluster(ctx, page))
	metrics.Runtime(own.With("process", string(RoleCentral)))
	addLocks(page, own, s.services.Stats())
	addServices(page, own, s.services.Figures(ctx))
	addMembers(page, s.services.Members())
	s.addRollouts(ctx, page)
	asking.Wait()
	answered := len(sockets) > 0
	for i, text := range texts {
		into := page
		if sockets[i] == centralSocket { // an instance's has a label of its own
			into = own
		}
		answered = text != nil && into.Merge(text) == nil && answered
	}
	metrics.Flag(own, "controller_scrape_up", "Whether the controllers in the state directory of central services have answered.", answered)
	return metrics.Answer(page.Text()), nil
}

func (s switchboard) relayScrape(ctx context.Context, instance string) (http.Handler, error) {
	if err := checkInstance(s.services, instance); err != nil {
		return nil, protocol.Errorf(protocol.CodeUnavailable, "%v", err)
	}
	packed, err := s.services.CallMember(ctx, instance, functionMetrics, nil)
	var text []byte
	if err == nil {
		text, err = unpack(packed, maxRelayedPage)
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeUnavailable, "%s does not answer: %v", instance, err)
	}
	return metrics.Answer(text), nil
}

func unpack(packed []byte, limit int64) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(http.MaxBytesReader(nil, reader, limit))
}

// addLocks puts on own what belongs to one member of a cluster.
func addLocks(p, own metrics.Page, stats protocol.Stats) {
	metrics.Gauge(p, "locks_held", "Locks that are held.", stats.Locks)
	metrics.Gauge(p, "locks_awaited", "Locks that are waited for.", stats.Waiters)
	metrics.Counter(p, "lock_grants", "Grants.", stats.Grants)
	metrics.Counter(p, "lock_refusals", "Requests that were refused.", stats.Refusals)
	metrics.Counter(p, "lock_waits", "Requests that had to wait.", stats.Waits)
	metrics.Counter(p, "lock_deadlocks", "Requests that were refused as a deadlock.", stats.Deadlocks)
	metrics.Counter(p, "lock_removals", "Locks that an operator has removed.", stats.Removed)
	metrics.Counter(p, "lock_slow_path", "Requests that left the lock-free path.", stats.SlowRequests)
	metrics.Gauge(p, "lock_recovery_seconds", "What is left of the wait after a power cut.", stats.Recovering.Seconds())
	metrics.Gauge(p, "leases", "Live leases.", stats.Leases)
	metrics.Counter(p, "leases_expired", "Leases that ran out.", stats.ExpiredLeases)
	metrics.Gauge(own, "central_connections", "Connections to the central port and socket.", stats.Connections)
	metrics.Gauge(own, "journal_size_bytes", "What a restart would read.", stats.JournalBytes)
}

func addServices(p, own metrics.Page, f central.Figures) {
	metrics.Counter(own, "journal_syncs", "Syncs of the journal that an answer waited for.", f.JournalSyncs)
	metrics.Flag(own, "journal_disk_full", "Whether the journal's disk is full.", f.DiskFull)

	m := f.Messages
	metrics.Counter(p, "messages_sent", "Messages that the message server has taken.", m.Sent)
	metrics.Counter(p, "messages_dropped", "Messages that a subscriber missed by being too far behind.", m.Dropped)
	metrics.Counter(p, "message_requests", "Messages that asked for a reply.", m.Requests)
	metrics.Counter(p, "gateway_calls", "Function calls to programs and members through central services.", m.Calls)
	metrics.Gauge(p, "message_open_requests", "Requests and calls that await an answer, for each receiver.", m.Open)
	metrics.Gauge(p, "message_held_bytes", "The memory of all messages.", m.Held)
	metrics.Gauge(p, "message_subscriptions", "Subscriptions, inboxes and watches.", m.Subscriptions)
	metrics.Gauge(p, "message_backlogged_subscriptions", "Those that are behind.", m.Backlogged)
	metrics.Gauge(p, "message_topics", "Topics with a subscriber.", m.Topics)

	d := f.Daemons
	metrics.Flag(p, "daemons_stalled", "Whether daemons stand still for want of the database.", d.Stalled)
	metrics.Gauge(p, "daemon_memory_bytes", "Saved states, messages and timers.", d.Held)
	metrics.Counter(p, "daemon_events", "Events that have been committed.", d.Events)
	metrics.Counter(p, "daemon_errors", "Events that have failed.", d.Errors)
	for _, class := range d.Classes {
		p := p.With("app", class.App).With("class", class.Name)
		metrics.Gauge(p, "daemons", "Daemons of a class.", class.Daemons)
		metrics.Gauge(p, "daemons_unplaced", "Those without a worker.", class.Unplaced)
		metrics.Gauge(p, "daemon_pending_messages", "Messages in their mailboxes.", class.Pending)
		metrics.Gauge(p, "daemon_parked_messages", "Their parked messages.", class.Parked)
	}

	for _, app := range slices.Sorted(maps.Keys(f.Sessions)) {
		metrics.Gauge(p.With("app", app), "sessions", "Stored sessions.", f.Sessions[app])
	}
	metrics.Counter(p, "session_writes", "Sessions that were stored or deleted.", f.SessionWrites)

	metrics.Flag(own, "database_up", "Whether the system database answered a read for this scrape.", f.Sessions != nil)
	const changes = "Transactions that write."
	metrics.Counter(own.With("outcome", "committed"), "database_changes", changes, f.Database.Committed)
	metrics.Counter(own.With("outcome", "failed"), "database_changes", changes, f.Database.Failed)
	metrics.Counter(own, "database_change_seconds", "Their time, with the wait for their turn.", f.Database.Took.Seconds())
}

func addMembers(p metrics.Page, members []protocol.Member) {
	counts := map[protocol.MemberKind]int{protocol.KindInstance: 0, protocol.KindWorker: 0, protocol.KindProgram: 0}
	for _, m := range members {
		if _, known := counts[m.Kind]; known {
			counts[m.Kind]++
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		metrics.Gauge(p.With("kind", string(kind)), "members", "Members of the system.", counts[kind])
	}
}

func (s switchboard) addRollouts(ctx context.Context, page metrics.Page) {
	figures, err := client.CallJSON[catalog.Figures](ctx, s.services.Reader(), catalog.ReadFigures, struct{}{})
	if err != nil { // deploys wait for the database
		return
	}
	const ended = "Deploys, rollbacks and changes of settings that have ended."
	metrics.Counter(page.With("outcome", "done"), "rollouts", ended, figures.Done)
	metrics.Counter(page.With("outcome", "undone"), "rollouts", ended, figures.Undone)
	for _, app := range figures.Apps {
		p := page.With("app", app.Name)
		metrics.Gauge(p, "app_release", "The application's current release.", app.Release)
		metrics.Gauge(p, "app_canary_release", "Its canary's, or 0.", app.Canary)
		metrics.Flag(p, "app_stopped", "Whether it is stopped.", app.Stopped)
		metrics.Flag(p, "app_rollout_running", "Whether a rollout of it is running.", app.RollingOut)
		metrics.Flag(p, "app_rollout_stalled", "Whether that is held up.", app.Stalled)
	}
}

// addCluster returns the address of this member, which is the leader. A single node is a cluster of one.
func (s switchboard) addCluster(ctx context.Context, page metrics.Page) (own string) {
	members, _ := client.CallJSON[[]replica.Status](ctx, s.services.Reader(), orders.Cluster, struct{}{}) // the rest of the page stands without them
	for _, m := range members {
		if m.Leader {
			own = m.Address
		}
		p := page.With("member", m.Address)
		metrics.Flag(p, "cluster_member_leader", "Whether the member leads.", m.Leader)
		metrics.Flag(p, "cluster_member_voter", "Whether it votes.", m.Voter)
		metrics.Flag(p, "cluster_member_up", "Whether the leader hears from it.", m.Reachable)
		metrics.Gauge(p, "cluster_member_lag_entries", "How far its log is behind the leader's.", m.Lag)
	}
	return own
}
