package server

import (
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/version"
)

// Build is what is known of how a binary came to be.
type Build = version.Build

// OwnBuild describes this binary.
func OwnBuild() Build { return version.Own() }

// ConfigKeys lists the keys of weft.toml, but for those with a part that users choose.
func ConfigKeys() []string { return config.FixedKeys() }
