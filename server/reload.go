package server

import "github.com/weft/weft/server/internal/formats"

// Format is the version of something that Weft's processes say to each other.
type Format = formats.Format

// Formats lists those that this binary speaks.
func Formats() []Format { return formats.Own() }
