package store

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// How long a stop waits for PostgreSQL. A member may have to lead again at once.
const (
	stopGrace       = 3 * time.Second
	leaderStopGrace = 250 * time.Millisecond
)

var errClosed = fmt.Errorf("%w: it is closed", ErrUnavailable)

// Hurry is for a stop: unless relax is called soon, the store ends, and with it every wait for PostgreSQL.
func (s *Store) Hurry() (relax func() bool) {
	e, isPostgres := s.engine.(*postgresEngine)
	if !isPostgres {
		return func() bool { return true }
	}
	grace := stopGrace
	if e.term > 0 {
		grace = leaderStopGrace
	}
	return time.AfterFunc(grace, func() {
		s.end(errClosed)
		e.sever()
	}).Stop
}

// dialUntil returns a dialer whose sockets are closed when life ends. The driver would keep some for 15 s.
func dialUntil(life context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if life.Err() != nil {
			return nil, net.ErrClosed
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &severable{conn, context.AfterFunc(life, func() { conn.Close() })}, nil
	}
}

type severable struct {
	net.Conn
	forget func() bool
}

func (c *severable) Close() error {
	c.forget()
	return c.Conn.Close()
}
