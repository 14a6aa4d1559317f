package config

// Cache is an instance's settings for the caches of its applications.
type Cache struct {
	// Budget bounds the sum of their sizes.
	Budget Size `toml:"budget"`
}

// A cache takes memory only as it fills, and this is a small share of any server's.
func defaultCache() Cache { return Cache{Budget: 1 << 30} }

func (c Cache) check() error { return within("cache.budget", c.Budget, 0, 1<<50) }
