package database_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestAdminActionsAreAudited(t *testing.T) {
	t.Parallel()
	pgtest.Both(t, func(t *testing.T, url string) {
		s := systemtest.Up(t, systemtest.Options{App: "examples/hello", Database: url})
		instance := s.Await("icm", "to run", func(server.ProcessStatus) bool { return true }).Instance
		boss, reader := s.NewToken("boss", "admin"), s.NewToken("reader", "read")
		weft(t, s.Home, remote(s, boss), 0, "group", "set", "BATCH", instance)
		weft(t, s.Home, remote(s, boss), 1, "token", "revoke", reader) // a secret in place of a name
		weft(t, s.Home, remote(s, boss), 1, "token", "revoke", "\x1b[2J")
		weft(t, s.Home, remote(s, boss), 0, "drain", instance)
		s.Run("resume", instance)
		holder := dial(t, s.Central, s.Token("client"))
		testenv.Must(holder.Lock(t.Context(), client.Exclusive("orders", "42")))
		weft(t, s.Home, remote(s, boss), 0, "locks", "--remove", "orders", "42")
		holder.Close()
		s.Run("restart", "central")
		stop(s)

		s = systemtest.Up(t, systemtest.Options{Home: s.Home, Database: url})
		log := strings.Join(audited(t, s), "\n")
		contains(t, log, "admin: token create boss (admin) \n", "boss: group set BATCH ("+instance+") \n", "boss: instance drain "+instance,
			"admin: instance resume "+instance, `boss: locks remove "orders" "42"`, "boss: token revoke weft1.reader.... () ", "weft restart central", "weft stop")
		table := s.Run("audit", "--failed")
		contains(t, table, "OUTCOME", `\x1b[2J`, "failed: ")
		if secret := strings.Split(reader, ".")[2]; strings.Contains(log+table, secret[:20]) || strings.Contains(table, "\x1b") {
			t.Errorf("a secret or a control character is in:\n%s", table)
		}
		for flags, want := range map[string]int{
			"--action token": 4, "--action token --who boss --limit 1": 1, "--target BATCH --since 1h": 1, "--until 2020-01-01": 0, "--failed": 2,
		} {
			if got := audited(t, s, strings.Fields(flags)...); len(got) != want {
				t.Errorf("%s: %q", flags, got)
			}
		}
		contains(t, weft(t, s.Home, remote(s, reader), 1, "audit"), "admin")
		contains(t, weft(t, s.Home, nil, 1, "audit", "--since", "soon"), "write 90m")
	})
}

func TestALongAuditLogComesInPages(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	s := systemtest.Up(t, systemtest.Options{Database: url})
	pgtest.Exec(t, url, `INSERT INTO audit SELECT n, 0, 'admin', 'test', n, '', '' FROM generate_series(1, 450) n`)
	for limit, want := range map[int]int{0: 450, 200: 200, 400: 400, 401: 401} {
		got := audited(t, s, "--limit", fmt.Sprint(limit))
		if len(got) != want || got[0] != fmt.Sprintf("admin: test %d () ", 451-want) {
			t.Errorf("limit %d: %d entries from %s", limit, len(got), got[0])
		}
	}
}
