package app

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
)

// DataSource is a database of the application. Its pool can be used at any time; do not close it.
type DataSource struct {
	*sql.DB
	name     string
	prepared atomic.Bool // the table for fencing is there

	mu     sync.Mutex
	target *target // from the first connection on
}

// target is what a data source's name stands for.
type target struct {
	control.DataSource
	driver    driver.Driver
	connector driver.Connector // nil if the driver has none
}

var (
	dataSources     registry[*DataSource]
	declaringSource sync.Mutex
)

// Database declares the data source of that name, and returns the same at each call. It panics if the name is malformed.
//
// The configuration gives its driver, which the program must import, and its DSN. A program that was started alone
// reads them from $WEFT_DRIVER_NAME and $WEFT_DSN_NAME. The application starts only when each data source
// that it has declared answers.
//
//	var orders = app.Database("orders")
func Database(name string) *DataSource {
	if err := protocol.CheckPlainName("a data source", name); err != nil {
		panic("weft: " + err.Error())
	}
	declaringSource.Lock()
	defer declaringSource.Unlock()
	for _, source := range dataSources.all() {
		if source.name == name {
			return source
		}
	}
	source := &DataSource{name: name}
	source.DB = sql.OpenDB(connector{source})
	source.limit(control.DefaultMaxConnections)
	dataSources.add(source)
	untilTestEnds(func() { source.Close() })
	return source
}

func (s *DataSource) limit(connections int) {
	s.SetMaxOpenConns(connections)
	s.SetMaxIdleConns(connections)
}

// closeIdle leaves the pool usable, for what main does after serving.
func (s *DataSource) closeIdle() {
	s.SetMaxIdleConns(0)
	s.SetMaxIdleConns(cmp.Or(s.Stats().MaxOpenConnections, control.DefaultMaxConnections))
}

// forget has the next connection look the name up again.
func (s *DataSource) forget() {
	s.closeIdle()
	s.prepared.Store(false)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.target = nil
}

func (s *DataSource) resolve() (_ *target, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.target == nil {
		if s.target, err = findTarget(s.name); err != nil {
			return nil, fmt.Errorf("the data source %s: %w", s.name, err)
		} else if s.target.MaxConnections > 0 {
			s.limit(s.target.MaxConnections)
		}
	}
	return s.target, nil
}

func findTarget(name string) (*target, error) {
	settings, err := dataSourceSettings(name)
	if err != nil {
		return nil, err
	}
	if drivers := sql.Drivers(); !slices.Contains(drivers, settings.Driver) {
		return nil, fmt.Errorf("the program does not import its driver; it has %q", drivers) // a DSN may have been given in its place
	}
	db, err := sql.Open(settings.Driver, settings.DSN) // the one way to a driver; it does not connect
	if err != nil {
		return nil, withoutDSN(err, settings.DSN)
	}
	defer db.Close()
	t := &target{DataSource: settings, driver: db.Driver()}
	if opener, ok := t.driver.(driver.DriverContext); ok {
		if t.connector, err = opener.OpenConnector(settings.DSN); err != nil {
			return nil, withoutDSN(err, settings.DSN)
		}
	}
	return t, nil
}

func dataSourceSettings(name string) (control.DataSource, error) {
	if test := testRun.Load(); test != nil {
		return test.DataSource(name), nil
	}
	if source, supervised, err := assignedDataSource(name); supervised {
		return source, err
	}
	suffix := strings.NewReplacer(".", "_", "-", "_").Replace(strings.ToUpper(name))
	source := control.DataSource{Driver: os.Getenv("WEFT_DRIVER_" + suffix), DSN: os.Getenv("WEFT_DSN_" + suffix)}
	if source.Driver == "" || source.DSN == "" {
		return source, fmt.Errorf("it is not configured; set $WEFT_DRIVER_%s and $WEFT_DSN_%[1]s", suffix)
	}
	return source, nil
}

// connector lets a pool exist before it is known what it connects to.
type connector struct{ source *DataSource }

func (c connector) Connect(ctx context.Context) (conn driver.Conn, err error) {
	t, err := c.source.resolve()
	if err != nil {
		return nil, err
	}
	if t.connector != nil {
		conn, err = t.connector.Connect(ctx)
	} else {
		conn, err = t.driver.Open(t.DSN)
	}
	if err != nil {
		return nil, withoutDSN(err, t.DSN)
	}
	return conn, nil
}

func (c connector) Driver() driver.Driver {
	if t, err := c.source.resolve(); err == nil {
		return t.driver
	}
	return nil
}

// reachDataSources fails at once for one that is not configured, and waits for one that does not answer.
func (l *life) reachDataSources(ctx context.Context) error {
	var checks []check
	for _, source := range dataSources.all() {
		if _, err := source.resolve(); err != nil {
			return err
		}
		checks = append(checks, check{"the data source " + source.name, source.PingContext})
	}
	return l.awaitReady(ctx, checks)
}
