package server

import "github.com/weft/weft/server/internal/config"

// The sources that a command records for the settings that it overrides.
const (
	FromEnvironment = config.FromEnvironment
	FromFlag        = config.FromFlag
)
