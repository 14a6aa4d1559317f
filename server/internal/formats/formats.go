// Package formats lists the versions of what Weft's processes say to each other. None follows Weft's release.
// One rises only with a change that the other side could not skip.
package formats

import (
	"errors"
	"fmt"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/shm"
)

// icmVersion covers what only a controller and its ICM share: settings, the directory, timings and the kernel's table.
const icmVersion = 1

// Format is one of them.
type Format struct {
	Name    string `json:"name"`
	Version int    `json:"version"`
	Between string `json:"between"`

	bindsICM bool // an ICM must have its controller's version
}

// Own returns those of this binary.
func Own() []Format {
	return []Format{
		{"frames", protocol.Version, "clients and central services or a function port", true},
		{"ring", shm.LinkVersion, "the ICM and a worker", true},
		{"control", control.Version, "a controller and its processes", true},
		{"icm", icmVersion, "a controller and its ICM", true},
		{"cache", shm.CacheVersion, "the workers that share a cache", false},
		{"cluster", memberlink.Format, "the members of central services", false},
	}
}

// CheckICM refuses a binary whose ICM could not take the place of this one's. The error's text follows the binary's name.
func CheckICM(theirs []Format) (err error) {
	versions := map[string]int{}
	for _, format := range theirs {
		versions[format.Name] = format.Version
	}
	for _, own := range Own() {
		if version := versions[own.Name]; own.bindsICM && version != own.Version {
			cure := "upgrade the controller too, by restarting weft"
			if version < own.Version {
				cure = "install a newer weft, or restart weft to go back to that one"
			}
			err = errors.Join(err, fmt.Errorf("has version %d of the %s format, and the controller has %d; %s", version, own.Name, own.Version, cure))
		}
	}
	return err
}
