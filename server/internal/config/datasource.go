package config

// DataSource is a database of an application.
type DataSource struct {
	Driver         string `toml:"driver"`
	DSN            string `toml:"dsn"`
	DSNFile        string `toml:"dsn_file"`
	MaxConnections int    `toml:"max_connections"`
}

// check is given the table's key, such as "app.data_sources.orders".
func (d DataSource) check(string) error { return nil }
