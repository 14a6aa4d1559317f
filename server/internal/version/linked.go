package version

import (
	"cmp"
	"runtime/debug"
)

const module = "github.com/weft/weft"

// Linked returns the version of Weft's module in a program that imports it.
func Linked() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dependency := range info.Deps {
			if dependency.Path == module {
				return cmp.Or(cmp.Or(dependency.Replace, dependency).Version, unknown)
			}
		}
	}
	return Weft()
}
