package version

import (
	"runtime/debug"
	"testing"
	"time"
)

func TestEachWayOfBuildingHasItsVersion(t *testing.T) {
	const commit, untagged = "0123456789abcdef0123456789abcdef01234567", "v1.2.4-0.20270102150405-0123456789ab"
	at := time.Date(2027, 1, 2, 15, 4, 5, 0, time.UTC)
	checkout := []debug.BuildSetting{{Key: "vcs.revision", Value: commit}, {Key: "vcs.time", Value: "2027-01-02T15:04:05Z"}, {Key: "vcs.modified", Value: "true"}}
	for name, c := range map[string]struct {
		module, stamped string
		settings        []debug.BuildSetting
		want            Build
	}{
		"go install of a tag":    {module: "v1.2.3", want: Build{Version: "v1.2.3"}},
		"go install of a commit": {module: untagged, want: Build{Version: untagged, Commit: commit[:12], Time: at}},
		"a changed checkout":     {module: "v1.2.3+dirty", settings: checkout, want: Build{Version: "v1.2.3+dirty", Commit: commit, Time: at, Modified: true}},
		"sources without git":    {module: "(devel)", want: Build{Version: "(devel)"}},
		"the same, stamped":      {module: "(devel)", stamped: "v2.0.0", want: Build{Version: "v2.0.0"}},
		"no record":              {want: Build{Version: "(devel)"}},
	} {
		got := describe(&debug.BuildInfo{Main: debug.Module{Version: c.module}, Settings: c.settings}, c.stamped)
		if got.Go, got.Platform = "", ""; got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
