// Package version says which Weft this binary is.
package version

import "runtime/debug"

// Weft returns the module's version as Go has recorded it.
func Weft() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version
	}
	return ""
}
