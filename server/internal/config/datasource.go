package config

import (
	"fmt"
	"regexp"
)

// DataSource is a database of an application.
type DataSource struct {
	Driver         string `toml:"driver"`
	DSN            string `toml:"dsn"`
	DSNFile        string `toml:"dsn_file"`
	MaxConnections int    `toml:"max_connections"`
}

var validDriver = regexp.MustCompile(`^[\w./+-]{1,64}$`)

// check is given the table's key, such as "app.data_sources.orders". It shows no value, since any could be a DSN.
func (d DataSource) check(key string) error {
	switch {
	case !validDriver.MatchString(d.Driver):
		return fmt.Errorf(`%s.driver must be the name of a database/sql driver, such as "pgx" or "sqlite"`, key)
	case d.DSN == "" && d.DSNFile == "":
		return fmt.Errorf("%s needs a dsn, or a dsn_file that holds one", key)
	case d.DSN != "" && d.DSNFile != "":
		return fmt.Errorf("%s has both a dsn and a dsn_file; remove one", key)
	}
	return within(key+".max_connections", d.MaxConnections, 0, 10_000)
}
