package tokens_test

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weft/weft/internal/systemtest"
)

func TestASecretIsShownOnce(t *testing.T) {
	s := start(t, systemtest.Options{})
	stdout, err := s.Command("token", "create", "billing", "locks", "register:tax", "call").Output()
	must(t, err)
	token := strings.TrimSuffix(string(stdout), "\n")
	s.Run("restart", "central")
	s.lock(s.dial(token), "a")

	watcher := s.remote("WEFT_TOKEN="+s.issue("create", "watcher", "read"), "token", "list", "--json")
	watcher.Wait()
	contains(t, watcher.Output(), `"name": "billing"`, `"register:tax"`, `"name": "admin"`)
	table, rotated := s.Run("token", "list"), s.Run("token", "rotate", "client")
	if !regexp.MustCompile(`(?m)^billing +\S+ +- +- +call locks register:tax$`).MatchString(table) {
		t.Error(table)
	}
	contains(t, rotated, "rewrote client.token", "works until")
	s.AwaitOutput(`msg="token changed" action=token.create name=billing .*by=admin`)
	for _, secret := range []string{token, s.Token("client")} {
		if strings.Contains(table+watcher.Output()+rotated+s.Output(), strings.Split(secret, ".")[2]) {
			t.Error("a listing or a log has a secret")
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	s := start(t, systemtest.Options{})
	boss := "WEFT_TOKEN=" + s.issue("create", "boss", "admin")
	for _, mistake := range [][2]string{
		{"create job", "at least one scope"},
		{"create job lokcs", "did you mean locks?"},
		{"create job register:PR*", "no pattern"},
		{"create job deploy:*x", "no pattern"},
		{"create a.b locks", "cannot name a token"},
		{"create " + strings.Repeat("x", 65) + " locks", "1 to 64"},
		{"create boss locks", "already"},
		{"revoke bos", "did you mean boss?"},
		{"revoke client", "--revoke-old"},
		{"revoke boss", "cannot revoke itself"},
		{"rotate clinet", "did you mean client?"},
		{"rotate", "--certificate"},
		{"rotate boss --overlap -1s", "choose from 0"},
		{"rotate --certificate --overlap 9999h", "choose from 0"},
		{"rotate boss --overlap 1h --revoke-old", "revoke-old"},
		{"lst", "unknown command"},
	} {
		s.remote(boss, strings.Fields("token "+mistake[0])...).Exits(1, mistake[1])
	}
	s.remote("WEFT_TOKEN="+s.Token("client"), "token", "create", "job", "admin").Exits(1, "needs the scope admin")
	s.remote("WEFT_TOKEN_FILE="+s.write("spoilt", "hunter2"), "token", "list").Exits(1, "spoilt does not hold a token")
	s.remote("WEFT_TOKEN=", "token", "list").Exits(1, "$WEFT_TOKEN_FILE")
}

func TestADamagedDatabaseStopsTheStart(t *testing.T) {
	s := start(t, systemtest.Options{})
	s.Run("stop")
	s.Wait()
	path := filepath.Join(s.Dir, "system.db")
	must(t, os.WriteFile(path, []byte(strings.Repeat("spoilt", 100)), 0o600))
	systemtest.Start(t, s.Command("central")).Exits(1, "system.db is damaged")
}

func TestOnlyWeftItselfLinksSQLite(t *testing.T) {
	t.Parallel()
	for program, want := range map[string]bool{"cmd/weft": true, subject: false, "examples/shop": false} {
		info, err := buildinfo.ReadFile(systemtest.Build(t, program))
		must(t, err)
		if strings.Contains(info.String(), "modernc.org/sqlite") != want {
			t.Errorf("%s links\n%v", program, info)
		}
	}
}

func TestListeningEndsWithItsToken(t *testing.T) {
	s := start(t, systemtest.Options{})
	listener := s.remote("WEFT_TOKEN="+s.issue("create", "ear", "call"), "listen", "news")
	listener.AwaitOutput("listening")
	s.Run("token", "revoke", "ear")
	listener.Exits(1, "token")
}
