package database_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestABackupOfARunningSystemIsRestoredOnNewHosts(t *testing.T) {
	t.Parallel()
	pgtest.Both(t, func(t *testing.T, url string) {
		s := systemtest.Up(t, systemtest.Options{Database: url})
		billing, admin, path := s.NewToken("billing", "locks"), s.Token("admin"), filepath.Join(t.TempDir(), "backup")
		s.Run("group", "set", "--force", "BATCH", "app1_00")
		contains(t, weft(t, s.Home, remote(s, billing), 1, "backup", path), "admin")
		contains(t, weft(t, t.TempDir(), remote(s, admin), 0, "backup", path), "Saved the backup")
		if mode := testenv.Must(os.Stat(path)).Mode(); mode != 0o600 {
			t.Error(mode)
		}
		expectNoPassword(t, string(testenv.Must(os.ReadFile(path))))
		contains(t, weft(t, s.Home, using(url), 1, "restore", "--replace", path), "stop it with weft stop")
		s.NewToken("later", "locks")
		contains(t, strings.Join(audited(t, s), "\n"), "admin: backup")

		// Each restart skips tokens, of which the backup knows nothing.
		for _, target := range []string{"", pgtest.URL(t), ""} {
			s.Run("restart", "central")
			before, home := fencingToken(t, s.Central, billing), t.TempDir()
			stop(s)
			contains(t, weft(t, home, using(target), 0, "restore", path), "Restored the backup")
			s = systemtest.Up(t, systemtest.Options{Home: home, Database: target})
			if after := fencingToken(t, s.Central, billing); after <= before {
				t.Errorf("token %d came after %d", after, before)
			}
		}
		contains(t, weft(t, s.Home, remote(s, admin), 0, "groups"), "BATCH")
		if tokens := s.Run("token", "list"); strings.Contains(tokens, "later") || s.Token("admin") != admin { // the token has the pin
			t.Error(tokens)
		}
		contains(t, strings.Join(audited(t, s), "\n"), "token create billing", "restore  (the backup of")
	})
}

func TestASystemMovesToPostgreSQLWithItsLocks(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{})
	billing, url := s.NewToken("billing", "locks"), pgtest.URL(t)
	holder := testenv.Must(client.Dial(t.Context(), s.Central, client.WithToken(billing), client.WithTTL(testenv.Patience)))
	testenv.Must(holder.Lock(t.Context(), client.Exclusive("stock", "7")))
	piped := testenv.Must(s.Command("backup", "-").Output())
	stop(s)
	expectNoStart(t, systemtest.Options{Home: s.Home, Database: url}, "run weft backup FILE and weft restore FILE")

	check(t, os.WriteFile(filepath.Join(s.Home, "piped"), piped, 0o600))
	contains(t, weft(t, s.Home, nil, 0, "restore", "--check", "piped"), "Checked the backup")
	check(t, os.WriteFile(filepath.Join(s.Home, "piped"), piped[:len(piped)/2], 0o600))
	contains(t, weft(t, s.Home, using(url), 1, "restore", "piped"), "truncated", "nothing has changed")

	weft(t, s.Home, using(url), 0, "backup", "stopped")
	contains(t, weft(t, s.Home, using(url), 0, "restore", "stopped"), "PostgreSQL")
	contains(t, weft(t, s.Home, using(url), 1, "restore", "stopped"), "--replace")
	expectNoStart(t, systemtest.Options{Home: s.Home}, "has no URL")
	s = systemtest.Up(t, systemtest.Options{Home: s.Home, Database: url})
	contains(t, weft(t, s.Home, remote(s, billing), 0, "locks"), "stock")
}

func TestARestoredReleaseServesOnANewHost(t *testing.T) {
	t.Parallel()
	s, path := systemtest.Up(t, systemtest.Options{App: "examples/hello"}), filepath.Join(t.TempDir(), "backup")
	testenv.Eventually(t, "the release to be stored", func() bool {
		return strings.Contains(s.Run("apps"), "hello") && len(audited(t, s, "--action", "deploy")) > 0
	})
	s.Run("backup", path)
	elsewhere := systemtest.Options{Home: t.TempDir(), Database: pgtest.URL(t), Deployed: true}
	weft(t, elsewhere.Home, using(elsewhere.Database), 0, "restore", path)
	expectReply(t, systemtest.Up(t, elsewhere).AwaitServing())
}

func TestThereIsNothingToSaveWithoutASystem(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	contains(t, weft(t, home, nil, 1, "backup", "file"), "no central services are running")
	contains(t, weft(t, home, nil, 1, "restore", "file"), "no such file")
	if files := testenv.Must(os.ReadDir(home)); len(files) > 0 {
		t.Error(files)
	}
}
