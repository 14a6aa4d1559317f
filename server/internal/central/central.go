// Package central runs central services: it joins the lock table to its
// journal, to a clock and to the network.
package central

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/authority"
	"github.com/weft/weft/server/internal/daemon"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/essentials"
	"github.com/weft/weft/server/internal/journal"
	"github.com/weft/weft/server/internal/message"
	"github.com/weft/weft/server/internal/session"
	"github.com/weft/weft/server/internal/signin"
	"github.com/weft/weft/server/internal/statedir"
	"github.com/weft/weft/server/internal/store"
)

// Names in the state directory.
const (
	ClaimName   = "central.lock"
	SocketName  = "central.sock"
	JournalName = "journal"
)

// DefaultMaxConnections is the default of Options.MaxConnections.
const DefaultMaxConnections = 16384

// Options configure a Server. Only Dir is required.
type Options struct {
	Dir    string
	System string // its ID; DefaultSystem by default
	Listen string // a TCP address; if empty, there is only the socket in Dir
	// Listener is used in place of Listen, and closed with the server.
	Listener net.Listener
	// Database is the URL of PostgreSQL, or empty for SQLite in Dir.
	Database string

	// Leadership takes the place of the journal in a cluster. The member then has the claim and the socket in Dir.
	Leadership Leadership
	// Term is 0 on a single node, and otherwise above that of every earlier leader.
	Term uint64
	// Shared is what a leader leaves to the next; the files in Dir by default.
	Shared Shared
	// Members returns the addresses of a cluster's members, for clients. It must not wait.
	Members func() (leader string, all []string)

	// CertFile and KeyFile replace the certificate made at first start. Tokens
	// then carry no pin, and clients check the certificate in the usual way.
	CertFile, KeyFile string
	AlwaysTLS         bool // on loopback addresses too

	Limits         enqueue.Limits
	MessageLimits  message.Limits
	DaemonLimits   daemon.Limits
	MaxSessions    int // of one application
	MaxConnections int
	Logger         *slog.Logger

	// Extend may call Serve. It runs before the first connection is accepted.
	Extend func(*Server)

	// OwnsProcess lets the server pace the garbage collector by the size of the table.
	OwnsProcess bool

	Boot         journal.BootID // in place of the kernel's, to simulate a reboot
	CompactAbove uint64         // bytes of log below which it is not compacted; 64 MiB by default
}

// Server is a running set of central services.
type Server struct {
	options    Options
	log        *slog.Logger
	claim      *os.File
	database   *store.Store
	essentials *essentials.Records // nil on a single node
	audits     auditQueue
	events     *eventLog
	signIns    *signin.Book
	messages   *message.Server
	daemons    *daemon.Service
	sessions   *session.Service
	authority  *authority.Authority
	waits      sync.Map // of *guardedWait
	refusals   refusalLog
	tls        *tls.Config
	listeners  []net.Listener
	turnstile  turnstile
	lastPoller atomic.Pointer[poller]
	scraper    atomic.Pointer[Scraper]

	table                  *enqueue.Table
	storage                storage
	diskFull               atomic.Bool
	syncsBegun, syncsEnded atomic.Uint64 // of those that an answer waits for

	busy      atomic.Bool          // a lock was granted in the last tick
	stirred   atomic.Bool          // a request has run since the last tick
	dozing    atomic.Pointer[doze] // set while nothing happens and no lease is near its end
	listing   sync.Mutex
	searching sync.Mutex
	collector *Collector

	life    context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	closing func() error

	mutex       sync.Mutex // also orders additions to running before Close waits for it
	connections map[*connection]struct{}
}

var errStopped = protocol.Errorf(protocol.CodeUnavailable, "central services are stopping")

// Open claims the state directory, rebuilds the lock table and starts to serve.
func Open(options Options) (*Server, error) {
	options.MaxConnections = cmp.Or(options.MaxConnections, DefaultMaxConnections)
	options.CompactAbove = cmp.Or(options.CompactAbove, 64<<20)
	s := &Server{options: options, log: cmp.Or(options.Logger, slog.Default()), connections: map[*connection]struct{}{}}
	s.life, s.stop = context.WithCancelCause(context.Background())
	s.audits.added, s.audits.tried = make(chan struct{}, 1), make(chan struct{})
	s.events = newEventLog()
	s.closing = sync.OnceValue(s.close)
	if options.Leadership != nil {
		s.storage = clusterStorage{s, options.Leadership}
	} else {
		s.storage = &journalStorage{server: s}
		var err error
		if s.claim, err = statedir.Claim(options.Dir, ClaimName); err != nil {
			return nil, err
		}
	}
	s.collector = NewCollector(options.OwnsProcess)
	if options.Listener != nil {
		s.listeners = append(s.listeners, options.Listener)
	}
	// Listening comes before recovery, so that a port in use changes nothing.
	for _, step := range []func() error{s.turnstile.open, s.loadCredentials, s.listen, s.storage.start, s.openDaemons, s.openMessages, s.openSessions, s.serveTokens, s.serveAuditLog, s.serveEvents, s.serveSignIns, s.serveBackups} {
		if err := step(); err != nil {
			s.Close()
			return nil, err
		}
	}
	if options.Extend != nil {
		options.Extend(s)
	}
	for _, listener := range s.listeners {
		s.running.Go(func() { Accept(listener, s.log, s.admit) })
	}
	s.running.Go(s.keepTime)
	s.running.Go(s.storage.maintain)
	s.running.Go(s.keepTidy)
	s.running.Go(func() { s.daemons.Run(s.life) })
	s.running.Go(func() { s.sessions.Run(s.life) })
	s.running.Go(s.keepAuditLog)
	s.running.Go(s.keepEvents)
	context.AfterFunc(s.life, s.hangUp)
	return s, nil
}

// Addr returns the TCP address, or "" if there is none.
func (s *Server) Addr() string {
	if s.options.Listen == "" && s.options.Listener == nil {
		return ""
	}
	return s.listeners[0].Addr().String()
}

// Done is closed when the server stops: by Close, or because its journal failed or its database was taken.
func (s *Server) Done() <-chan struct{} { return s.life.Done() }

// Close stops the server and returns the failure that had stopped it, if any.
// Locks stay in the journal for the next start.
func (s *Server) Close() error { return s.closing() }

func (s *Server) close() error {
	s.stop(errStopped)
	s.hangUp()
	s.running.Wait()
	err := s.storage.close()
	if s.messages != nil {
		s.messages.Close()
	}
	for _, entry := range s.storeAudits() {
		s.logUnstored(entry)
	}
	s.closeCredentials()
	s.collector.Close()
	s.turnstile.event.Close()
	s.claim.Close()
	if cause := context.Cause(s.life); !errors.Is(cause, errStopped) {
		return cause
	}
	return err
}

func (s *Server) hangUp() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, listener := range s.listeners {
		listener.Close()
	}
	for c := range s.connections {
		c.socket.Close()
	}
}
