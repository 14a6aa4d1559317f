package control

import "fmt"

// SpeaksVersion1 is what a worker says in its Hello. Its name, which must end in Version, tells a deploy the same before the binary has run.
//
//go:noinline
func SpeaksVersion1() int { return Version }

// CheckVersion refuses a worker that a controller could not work with. The error's text follows the worker's name.
func CheckVersion(version int) error { return CheckFormat("control", version, Version) }

// CheckFormat is CheckVersion for any format that a worker shares with the weft binary.
func CheckFormat(name string, workers, own int) error {
	switch {
	case workers < own:
		return fmt.Errorf("was built with an older Weft; update the module in its go.mod and rebuild it (%s format %d, not %d)", name, workers, own)
	case workers > own:
		return fmt.Errorf("was built with a newer Weft; upgrade the weft binary and restart it (%s format %d, not %d)", name, workers, own)
	}
	return nil
}
