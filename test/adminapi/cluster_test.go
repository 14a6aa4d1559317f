package adminapi

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

// persist repeats a call until it has an answer from a leader, since a loaded host may hold an election at any time.
func (c caller) persist(line, body string) (answer string) {
	c.t.Helper()
	testenv.Eventually(c.t, "a leader answers "+line, func() bool {
		text, header := c.try(line, body)
		answer = text
		return header != nil && !strings.HasPrefix(answer, "503 ")
	})
	return answer
}

func TestASignInOutlastsTheLeader(t *testing.T) {
	t.Parallel()
	cluster := systemtest.UpCluster(t, 3, systemtest.Options{Database: pgtest.URL(t), Plain: true})
	cluster.Await("three voters", func(rows []server.ClusterMember) bool {
		return len(rows) == 3 && !slices.ContainsFunc(rows, func(m server.ClusterMember) bool { return !m.Voter })
	})
	leader := cluster.Leader()
	follower := cluster.Members[(slices.Index(cluster.Members, leader)+1)%3]
	nobody := caller{System: follower, t: t, base: follower.AdminURL}
	newLink := func() string {
		answer := nobody.bearer(follower.Token("admin")).persist("POST /v1/console/links", "")
		return fmt.Sprintf(`{"link": %q}`, parse[struct{ Link string }](nobody, strings.TrimPrefix(answer, "201 ")).Link)
	}
	// An answer that an election cuts off may have used the link up.
	signIn := func() (browser caller, link string) {
		testenv.Eventually(t, "a sign-in", func() bool {
			link = newLink()
			answer, _ := nobody.try("POST /v1/console/signin", link)
			body, ok := strings.CutPrefix(answer, "201 ")
			if ok {
				browser = nobody.with("Authorization: Console " + parse[struct{ Key string }](nobody, body).Key)
			}
			return ok
		})
		return browser, link
	}
	browser, used := signIn()
	left, _ := signIn()
	left.persist("POST /v1/console/signout", "")

	must(t, syscall.Kill(leader.PID(), syscall.SIGKILL))
	leader.Wait()
	cluster.Leader(leader)
	contains(t, browser.persist("GET /v1/whoami", ""), "200 ", `"token":"admin"`)
	contains(t, left.persist("GET /v1/whoami", ""), "401 ")
	contains(t, nobody.persist("POST /v1/console/signin", used), "401 ", "has been used")
	contains(t, browser.await("/v1/cluster", `"reachable":false`), `"leader":true`)
}
