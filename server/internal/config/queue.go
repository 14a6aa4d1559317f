package config

// Queue overrides what an application's code declares for a queue, or declares one.
type Queue struct {
	Parallel *int `toml:"parallel"`
	Length   *int `toml:"length"`
}

// check is given the table's key, such as "app.queues.reports".
func (q Queue) check(string) error { return nil }
