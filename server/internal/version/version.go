// Package version says which Weft this binary is.
package version

import (
	"cmp"
	"regexp"
	"runtime"
	"runtime/debug"
	"time"
)

// stamped is set with the linker's -X, for a build from sources that are not in git.
var stamped string

// unknown is what Go records where it has neither a module's version nor a checkout's.
const unknown = "(devel)"

// pseudoVersion ends the version of a commit without a tag.
var pseudoVersion = regexp.MustCompile(`[-.](\d{14})-([0-9a-f]{12})(\+dirty)?$`)

// Build is what is known of how a binary came to be.
type Build struct {
	Version  string    `json:"version"`
	Commit   string    `json:"commit,omitempty"`
	Time     time.Time `json:"commit_time,omitzero"`
	Modified bool      `json:"modified"` // the checkout had changes that were not committed
	Go       string    `json:"go"`
	Platform string    `json:"platform"`
}

// Weft returns the module's version: a tag, Go's name for a commit without one, or "(devel)".
func Weft() string { return Own().Version }

// Own describes this binary.
func Own() Build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	return describe(info, stamped)
}

func describe(info *debug.BuildInfo, stamped string) Build {
	b := Build{Version: cmp.Or(stamped, info.Main.Version, unknown), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	// "go install" of a module has no checkout to ask.
	if parts := pseudoVersion.FindStringSubmatch(b.Version); parts != nil {
		b.Commit = parts[2]
		b.Time, _ = time.Parse("20060102150405", parts[1]) // or left out
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.Commit = setting.Value
		case "vcs.time":
			b.Time, _ = time.Parse(time.RFC3339, setting.Value) // or left out
		case "vcs.modified":
			b.Modified = setting.Value == "true"
		}
	}
	return b
}
