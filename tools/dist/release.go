package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"
)

const stampedVariable = "github.com/weft/weft/server/internal/version.stamped"

var versionForm = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.]+)?$`)

// release is one version of Weft, as "weft version --json" describes it.
type release struct {
	Version string    `json:"version"`
	Time    time.Time `json:"commit_time"` // which every packed file has

	stamp   string // the version that was asked for, if any
	scratch string
	shared  []file // what is the same for every architecture and prefix
}

// newRelease builds weft for this host, and asks it for its version, man pages and completions.
func newRelease(scratch, stamp string) (*release, error) {
	if stamp != "" && !versionForm.MatchString(stamp) {
		return nil, fmt.Errorf("%q is not a version; write one like v1.2.3 or v1.2.3-rc.1", stamp)
	}
	r := &release{stamp: stamp, scratch: scratch, Time: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
	if _, err := r.build(runtime.GOARCH); err != nil {
		return nil, err
	}
	weft := r.binaryPath(runtime.GOARCH)
	described, err := output(nil, weft, "version", "--json")
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(described, r); err != nil {
		return nil, err
	}
	if !versionForm.MatchString(r.Version) {
		return nil, errors.New("these sources are not in git, so they have no version; give one, as in make dist VERSION=v1.2.3")
	}
	r.shared, err = sharedFiles(weft, filepath.Join(scratch, "man"), r.Version)
	return r, err
}

func (r *release) binaryPath(arch string) string { return filepath.Join(r.scratch, "weft-"+arch) }

// build returns a static binary for the oldest processors of an architecture, whatever the developer's Go is set to.
// It keeps its symbols, for perf.
func (r *release) build(arch string) ([]byte, error) {
	env := []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + arch, "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-buildvcs=auto"}
	_, err := output(env, "go", "build", "-trimpath", "-ldflags=-w -X "+stampedVariable+"="+r.stamp, "-o", r.binaryPath(arch), "./cmd/weft")
	if err != nil {
		return nil, err
	}
	return os.ReadFile(r.binaryPath(arch))
}

// debianVersion sorts as Go's versions do: "~" comes before the release, and a hyphen would begin Debian's revision.
func debianVersion(version string) string {
	return strings.ReplaceAll(strings.Replace(strings.TrimPrefix(version, "v"), "-", "~", 1), "-", ".")
}
