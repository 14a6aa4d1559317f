package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/internal/election"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/daemon/dispatch"
	"github.com/weft/weft/server/internal/enqueue"
)

// Central is the settings of central services.
type Central struct {
	Address      string `toml:"address"`
	AdminAddress string `toml:"admin_address"`
	// AdminHosts are further names under which a browser may reach the console.
	AdminHosts []string `toml:"admin_hosts"`

	// Database is the URL of PostgreSQL, or empty for SQLite. It may hold a password.
	Database string `toml:"database"`

	// Join has the addresses of members, with commas, of the cluster that a new state directory is to join.
	Join            string   `toml:"join"`
	ElectionTimeout Duration `toml:"election_timeout"`

	Certificate string `toml:"certificate"`
	Key         string `toml:"key"`
	AlwaysTLS   bool   `toml:"always_tls"`

	MaxLocks         int      `toml:"max_locks"`
	MaxLocksPerLease int      `toml:"max_locks_per_lease"`
	MaxWaiters       int      `toml:"max_waiters"`
	MaxLeases        int      `toml:"max_leases"`
	MaxTTL           Duration `toml:"max_ttl"`
	MaxConnections   int      `toml:"max_connections"`

	MaxDaemons      int  `toml:"max_daemons"`
	MaxMailbox      int  `toml:"max_mailbox"`
	MaxDaemonMemory Size `toml:"max_daemon_memory"`

	MaxSessions int `toml:"max_sessions"`
}

func defaultCentral() Central {
	limits, daemons := enqueue.DefaultLimits(), dispatch.DefaultLimits()
	return Central{
		MaxLocks: limits.Locks, MaxLocksPerLease: limits.LocksPerLease, MaxWaiters: limits.Waiters,
		MaxLeases: limits.Leases, MaxTTL: Duration(limits.MaxTTL), MaxConnections: central.DefaultMaxConnections,
		MaxDaemons: daemons.Daemons, MaxMailbox: daemons.Mailbox, MaxDaemonMemory: Size(daemons.Bytes),
		MaxSessions: central.DefaultMaxSessions, ElectionTimeout: Duration(election.DefaultTimeout),
	}
}

// Limits returns the limits of the lock table.
func (c Central) Limits() enqueue.Limits {
	return enqueue.Limits{
		Locks: c.MaxLocks, LocksPerLease: c.MaxLocksPerLease, Waiters: c.MaxWaiters, Leases: c.MaxLeases, MaxTTL: time.Duration(c.MaxTTL),
	}
}

func (c Central) check() error {
	if (c.Certificate == "") != (c.Key == "") {
		return errors.New("central.certificate and central.key go together; set both, or neither for the certificate made at first start")
	}
	if scheme, _, _ := strings.Cut(c.Database, "://"); c.Database != "" && scheme != "postgres" && scheme != "postgresql" {
		return errors.New(`central.database ($` + EnvDatabase + `) is not a URL like "postgres://user@host/name"; leave it out for SQLite`)
	}
	return cmp.Or(
		checkAddress("central.address", c.Address),
		checkAddress("central.admin_address", c.AdminAddress),
		checkAdminHosts(c.AdminHosts),
		within("central.election_timeout", c.ElectionTimeout, Duration(50*time.Millisecond), Duration(time.Minute)),
		within("central.max_locks", c.MaxLocks, 1, 1<<30),
		within("central.max_locks_per_lease", c.MaxLocksPerLease, 1, 1<<30),
		within("central.max_waiters", c.MaxWaiters, 1, 1<<23),
		within("central.max_leases", c.MaxLeases, 1, 1<<23),
		// Workers and commands ask for the default lease.
		within("central.max_ttl", c.MaxTTL, Duration(protocol.DefaultTTL), long),
		within("central.max_connections", c.MaxConnections, 1, 1<<23),
		within("central.max_daemons", c.MaxDaemons, 1, 1<<23),
		within("central.max_mailbox", c.MaxMailbox, 1, 1<<16),
		within("central.max_daemon_memory", c.MaxDaemonMemory, 4<<20, 1<<40),
		within("central.max_sessions", c.MaxSessions, 1, 1<<30),
	)
}

func checkAdminHosts(hosts []string) error {
	for _, host := range hosts {
		if host == "" || strings.Trim(strings.ToLower(host), "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" {
			return fmt.Errorf(`central.admin_hosts has %.64q; write host names like "weft.example.com", without a scheme, port or *`, host)
		}
	}
	return nil
}

func checkAddress(key, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf(`%s is %q; write it as "host:port", or ":port" for all addresses`, key, address)
	}
	return nil
}
