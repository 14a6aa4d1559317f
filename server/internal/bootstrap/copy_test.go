package bootstrap

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/credentials"
)

var (
	must  = testenv.Check
	hosts = protocol.Token{Name: "hosts", Secret: [32]byte{1}}
)

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func sample() Copy {
	release := catalog.Release{
		Number: 7, Binary: catalog.Binary{Digest: catalog.Digest(strings.Repeat("ab", 32)), Size: 9, Arch: "amd64", HasStep: true},
		Args: []string{"-v"}, Env: map[string]string{"REGION": "eu"}, Created: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC), By: "admin",
	}
	return Copy{
		Format: 1, System: "PRD", Instance: "web1_00", Route: netip.MustParseAddr("10.0.0.11"), Keys: credentials.LocalCallKeys(hosts),
		Description: catalog.Description{
			Version:      42,
			Applications: []catalog.Application{{Name: "shop", Release: release, Canary: &release, CanaryPercent: 5, Stopped: true, Default: true}},
			Settings:     []config.Setting{{Scope: config.Scope{App: "shop", Instance: "web1_00"}, Key: "app.workers", Value: "4", Source: config.FromDatabase}},
		},
		Given: &Given{Name: "shop", Release: catalog.Release{Binary: release.Binary}, Over: 6, Ended: true},
	}
}

// Instances have files like the one in testdata on their disks. It must never be changed.
func TestFormatOneIsRead(t *testing.T) {
	stored, err := Load("testdata")
	want := sample()
	want.Keys.Tokens["hosts"] = credentials.Entry{Scopes: protocol.TokenScopes{protocol.MayCall}, Keys: want.Keys.Tokens["hosts"].Keys}
	if must(t, err); !reflect.DeepEqual(stored, want) {
		t.Errorf("got %+v", stored)
	}
}

func TestCopyIsPrivateAndComesBack(t *testing.T) {
	dir := t.TempDir()
	if _, err := Load(dir); !errors.Is(err, ErrNoCopy) {
		t.Error(err)
	}
	must(t, sample().Save(dir))
	path := filepath.Join(dir, CopyFile)
	if stored, err := Load(dir); !reflect.DeepEqual(stored, sample()) || testenv.Must(os.Stat(path)).Mode() != 0o600 {
		t.Errorf("got %+v, %v", stored, err)
	}
	for content, want := range map[string]string{"": "damaged", "{}": "damaged", `{"format":1,"route":3}`: "damaged", `{"format":2,"route":3}`: "newer release"} {
		must(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := Load(dir)
		expectError(t, err, want)
	}
}

func TestCopyBelongsToOneInstanceOfOneSystem(t *testing.T) {
	must(t, errors.Join(sample().BelongsTo("", "web1_00", hosts), sample().BelongsTo("PRD", "web1_00", hosts)))
	expectError(t, sample().BelongsTo("DEV", "web1_00", hosts), "system PRD, not DEV")
	expectError(t, sample().BelongsTo("", "web2_00", hosts), "instance web1_00, not web2_00")
	expectError(t, sample().BelongsTo("PRD", "web1_00", protocol.Token{Name: "hosts", Secret: [32]byte{2}}), "another system")
}
