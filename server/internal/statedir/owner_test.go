package statedir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestRootLeavesNoFilesToAnotherUser(t *testing.T) {
	testenv.Root(t, "to give a directory away")
	const other, claim = 1, "a.lock"
	dir := t.TempDir()
	expect := func(what, dir string, allowed bool) {
		t.Helper()
		if err := CheckOwner(dir, claim); (err == nil) != allowed {
			t.Errorf("%s: %v", what, err)
		}
	}
	expect("its own directory", dir, true)
	expect("one that is yet to be made", filepath.Join(dir, "new"), true)
	if err := os.Chown(dir, other, other); err != nil {
		testenv.Skip(t, "needs a second user: "+err.Error())
	}
	expect("another's empty directory", dir, false)
	must(t, os.WriteFile(filepath.Join(dir, claim), nil, 0o600))
	expect("root's system in another's directory", dir, true)
	must(t, os.Chown(filepath.Join(dir, claim), other, other))
	expect("another's system", dir, false)
}
