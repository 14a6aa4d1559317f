package config

import "github.com/weft/weft/server/internal/routing"

// Route is the requests for a host, under a path, or both.
type Route = routing.Route
