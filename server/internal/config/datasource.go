package config

import (
	"fmt"
	"regexp"
	"strings"
)

// DataSource is a database of an application.
type DataSource struct {
	Driver         string `toml:"driver"`
	DSN            string `toml:"dsn"`
	DSNFile        string `toml:"dsn_file"`
	MaxConnections int    `toml:"max_connections"`
}

var validDriver = regexp.MustCompile(`^[\w./+-]{1,64}$`)

// likeDSN finds a DSN in the place of a path, also after that has been cleaned.
var likeDSN = regexp.MustCompile(`(?i):/|:.*@|password\s*=`)

// check is given the table's key, such as "app.data_sources.orders". It shows no value, since any could be a DSN.
// Keys arrive one at a time and from several sources, so it is the worker that misses one.
func (d DataSource) check(key string) error {
	switch {
	case d.Driver != "" && !validDriver.MatchString(d.Driver):
		return fmt.Errorf(`%s.driver must be the name of a database/sql driver, such as "pgx" or "sqlite"`, key)
	case likeDSN.MatchString(d.DSNFile):
		return fmt.Errorf("%s.dsn_file looks like a DSN; give the path of a file that holds it, or use the key dsn", key)
	case d.DSN != "" && d.DSNFile != "":
		return fmt.Errorf("%s has both a dsn and a dsn_file; remove one", key)
	}
	return within(key+".max_connections", d.MaxConnections, 0, 10_000)
}

// Excludes reports whether one of the settings is the dsn of a data source, and the other its dsn_file.
func (s Setting) Excludes(other Setting) bool {
	return s.Under("app.data_sources") && s.Key != other.Key && strings.TrimSuffix(s.Key, "_file") == strings.TrimSuffix(other.Key, "_file")
}
