package control

import "errors"

// SpeaksVersion1 is what a worker says in its Hello. Its name, which must end in Version, tells a deploy the same before the binary has run.
//
//go:noinline
func SpeaksVersion1() int { return Version }

// CheckVersion refuses a worker that a controller could not work with. The error's text follows the worker's name.
func CheckVersion(version int) error {
	switch {
	case version < Version:
		return errors.New("was built with an older Weft; update the module in its go.mod and rebuild it")
	case version > Version:
		return errors.New("was built with a newer Weft; upgrade the weft binary")
	}
	return nil
}
