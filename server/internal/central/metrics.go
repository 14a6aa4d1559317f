package central

import (
	"context"
	"net/http"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon"
	"github.com/weft/weft/server/internal/message"
	"github.com/weft/weft/server/internal/session/sqlstore"
	"github.com/weft/weft/server/internal/store"
)

// figuresTimeout is how long Figures waits for the database.
const figuresTimeout = 2 * time.Second

// Figures are the counts of all services but the lock table, which has Stats.
type Figures struct {
	JournalSyncs  uint64
	DiskFull      bool
	Messages      message.Figures
	Daemons       daemon.Figures
	Sessions      map[string]int // by application; nil if the database does not answer
	SessionWrites uint64
	Database      store.Figures
}

// Figures reads them now.
func (s *Server) Figures(ctx context.Context) Figures {
	ctx, cancel := context.WithTimeout(ctx, figuresTimeout)
	defer cancel()
	sessions, _ := sqlstore.Count(ctx, s.database)
	return Figures{
		JournalSyncs: s.syncsEnded.Load(), DiskFull: s.diskFull.Load(), Messages: s.messages.Figures(), Daemons: s.daemons.Figures(),
		Sessions: sessions, SessionWrites: s.sessions.Writes(), Database: s.database.Figures(),
	}
}

// Scraper returns what writes the metrics of an instance, or without one those of central services.
type Scraper func(ctx context.Context, instance string) (http.Handler, error)

// ServeMetrics is for Options.Extend. Applications' tests link this package, so it leaves Prometheus's format to another.
func (s *Server) ServeMetrics(scraper Scraper) { s.scraper.Store(&scraper) }

// Scrape is the Scraper that was given to ServeMetrics.
func (s *Server) Scrape(ctx context.Context, instance string) (http.Handler, error) {
	if scraper := s.scraper.Load(); scraper != nil {
		return (*scraper)(ctx, instance)
	}
	return nil, protocol.Errorf(protocol.CodeUnavailable, "these central services have no metrics yet")
}
