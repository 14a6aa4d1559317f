package locks_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/server"
)

func (s system) listed(args ...string) []server.LockRow {
	return systemtest.List[server.LockRow](s.System, append([]string{"locks"}, args...)...)
}

func TestLocksListsAndFilters(t *testing.T) {
	s := plainCentral(t)
	if got := s.Run("locks", "--json"); got != "[]\n" {
		t.Errorf("an empty listing is %q", got)
	}
	for batch := range 3 {
		var requests []client.Request
		for i := range 800 {
			requests = append(requests, client.Exclusive("many", fmt.Sprint(batch*800+i)))
		}
		_, err := s.c.Lock(t.Context(), requests...)
		must(t, err)
	}
	s.lock(client.Shared("stock", "*", "bolt"))
	_, err := s.c.NewOwner("stocktaking").Lock(t.Context(), client.Shared("stock").Any().Field("nut"))
	must(t, err)
	owner := s.listed("--label", "stockt")[0].Owner
	for filter, want := range map[string]int{
		"": 2402, "many": 2400, "many 7": 1, "--mode S": 2, "stock 1": 1, "stock *": 2, "stock --any bolt": 1, "--exact stock": 0,
		"--exact stock --any nut": 1, "--owner " + owner: 1, "--host elsewhere": 0, "--waiters": 0,
	} {
		if got := len(s.listed(strings.Fields(filter)...)); got != want {
			t.Errorf("weft locks %s: %d rows, want %d", filter, got, want)
		}
	}
	contains(t, s.Run("locks", "stock"), `"stock" "*" "bolt"`, `"stock" * "nut"`, fmt.Sprint(os.Getpid()))

	s.Begin("lock", "--label", "first", "stock", "--", "true")
	s.awaitWaiters(1)
	s.Begin("lock", "--label", "second", "many", "1", "--", "true")
	s.awaitWaiters(2)
	if rows := s.listed("--waiters"); len(rows) != 2 || rows[0].Label != "first" || !rows[1].Waiting {
		t.Errorf("the waiters are %+v", rows)
	}
	var stats server.LockStats
	if must(t, json.Unmarshal([]byte(s.Run("locks", "--stats", "--json")), &stats)); stats.Locks != 2402 || stats.Waiters != 2 {
		t.Errorf("the statistics are %+v", stats)
	}
	contains(t, s.Run("locks", "--stats"), "2402", "the test")
}

func TestOnlyAdministratorsRemoveLocks(t *testing.T) {
	s := plainCentral(t)
	for _, id := range []string{"1", "2", "3"} {
		s.lock(client.Exclusive("orders", id))
	}
	expectOneLine(t, s.remote(s.Central, s.Token("client"), "locks", "--remove", "orders", "1"), "admin.token")
	expectOneLine(t, s.Begin("locks", "--remove", "orders"), "no lock has exactly that key", "--all")
	s.remote(s.Central, s.Token("admin"), "locks", "--remove", "orders", "1").Exits(0, `"orders" "1"`)
	s.AwaitOutput(`\[central\] .*lock removed by an administrator.*orders.*the test.*token admin`)
	s.expectHeld(`E "orders" "2", E "orders" "3"`)
	if removed := s.listed("--remove", "--all", "orders"); len(removed) != 2 {
		t.Errorf("removed %+v", removed)
	}
	s.expectHeld("")
}

func TestUsersTextCannotDisturbTheTerminal(t *testing.T) {
	s := plainCentral(t)
	const nasty = "é\x1b[2J\r\n\x7f\u009b\u202e\U000e0001"
	_, err := s.c.NewOwner(nasty).Lock(t.Context(), client.Exclusive(nasty, nasty))
	must(t, err)
	if row := s.listed()[0]; row.Name != nasty || *row.Key[0] != nasty || row.Label != nasty {
		t.Errorf("JSON has changed the text: %+v", row)
	}
	refused := s.Begin("lock", "--wait", "0", nasty, "--", "true")
	expectOneLine(t, refused, "is held")
	shown := []string{refused.Output(), s.Run("locks"), s.Run("locks", "--json"), s.Run("locks", "--remove", nasty, nasty),
		s.AwaitOutput(`.*lock removed.*\n`)[0]}
	if i := slices.IndexFunc(shown, func(text string) bool {
		return strings.ContainsAny(text, "\x1b\r\x7f\u009b\u202e\U000e0001") || strings.Count(text, "\n") > 3
	}); i >= 0 {
		t.Errorf("shown: %q", shown[i])
	}
}

func TestCommandsExplainMistakes(t *testing.T) {
	s := plainCentral(t)
	for command, want := range map[string]string{
		"lock a true":                                    "with the two dashes",
		"lock -- true":                                   "NAME [FIELD...] -- COMMAND",
		"lock a --":                                      "NAME [FIELD...] -- COMMAND",
		"lock --mode R a -- true":                        "choose S, E, X or O",
		"lock --wait 5 a -- true":                        "with its unit",
		"lock a -5 -- true":                              "--field=VALUE",
		"lock --any a -- true":                           "after the lock's name",
		"lock --dir nowhere a -- true":                   "no central services are running in nowhere",
		"locks --central " + s.Central:                   "$WEFT_TOKEN",
		"locks --dir . --central " + s.Central:           "give only one",
		"locks --remove":                                 "needs a key or --owner",
		"locks --stats a":                                "leave out the key",
		"locks --stats --waiters":                        "choose one",
		"locks --owner me":                               "not an owner's ID",
		"lock a" + strings.Repeat(" f", 17) + " -- true": "limit of 16",
	} {
		expectOneLine(t, s.Begin(strings.Fields(command)...), want)
	}
	expectOneLine(t, s.remote(s.Central, "hunter2", "locks"), "token is malformed")
	expectOneLine(t, s.remote("3200", s.Token("client"), "locks"), "HOST:PORT")
	stranger := systemtest.Up(t, systemtest.Options{Plain: true})
	expectOneLine(t, s.remote(s.Central, stranger.Token("admin"), "locks"), "token")

	byEnvironment := s.Command("locks")
	byEnvironment.Dir, byEnvironment.Env = t.TempDir(), append(os.Environ(), "WEFT_CENTRAL="+s.Central, "WEFT_TOKEN="+s.Token("client"))
	systemtest.Start(t, byEnvironment).Exits(0, "KEY")
}
