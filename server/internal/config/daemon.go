package config

// Daemon is one that starts by itself.
type Daemon struct {
	Class string `toml:"class"`
}

// check is given the table's key, such as "app.daemons.billing".
func (d Daemon) check(string) error { return nil }
