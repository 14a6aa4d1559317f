// Package members_test grows, shrinks, breaks and recovers real clusters of central services.
package members_test

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestMain(m *testing.M) { systemtest.Main(m) }

type cluster struct {
	*systemtest.Cluster
	t        *testing.T
	database string
}

func up(t *testing.T, members int) cluster {
	t.Parallel()
	database := pgtest.URL(t)
	return cluster{systemtest.UpCluster(t, members, systemtest.Options{Database: database, Plain: true}), t, database}
}

// dial takes a lease that no stall of the test can end.
func (c cluster) dial(m *systemtest.System) *client.Client {
	c.t.Helper()
	connected, err := client.Dial(c.t.Context(), m.Central, client.WithToken(m.Token("client")), client.WithTTL(10*time.Minute), client.WithPatience(time.Minute))
	testenv.Check(c.t, err)
	c.t.Cleanup(func() { connected.Close() })
	return connected
}

func (c cluster) lock(through *client.Client, name string) *client.Lock {
	c.t.Helper()
	held, err := through.Lock(c.t.Context(), client.Exclusive(name))
	testenv.Check(c.t, err)
	return held
}

func (c cluster) awaitVoters(count int) {
	c.t.Helper()
	c.Await("all to vote", func(rows []server.ClusterMember) bool {
		for _, row := range rows {
			if !row.Voter || !row.Reachable {
				return false
			}
		}
		return len(rows) == count
	})
}

func (c cluster) follower() *systemtest.System {
	leader := c.Leader()
	for _, m := range c.Members {
		if m != leader && !m.Exited() {
			return m
		}
	}
	c.t.Fatal("there is no follower")
	return nil
}

// crash is the loss of a host: central services die with their controller.
func crash(t *testing.T, m *systemtest.System) {
	t.Helper()
	central := m.Running("central")
	m.Signal(syscall.SIGKILL)
	m.Wait()
	testenv.Eventually(t, "central services to die", func() bool { return !systemtest.Alive(central) })
}

// refused starts a member that must exit, and say why.
func refused(t *testing.T, options systemtest.Options, reason ...string) {
	t.Helper()
	m := systemtest.Launch(t, options)
	if m.Wait() == 0 {
		t.Error("the member exited with 0")
	}
	systemtest.Contains(t, m.Output(), reason...)
}

func fails(t *testing.T, m *systemtest.System, args string, reason ...string) {
	t.Helper()
	p := systemtest.Start(t, m.Command(strings.Fields(args)...))
	if p.Wait() == 0 {
		t.Errorf("weft %s succeeded", args)
	}
	systemtest.Contains(t, p.Output(), reason...)
}

// post returns status 0 for a connection that broke.
func post(t *testing.T, m *systemtest.System, path, key, body string) (status int, answer string) {
	t.Helper()
	request := testenv.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, m.AdminURL+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+m.Token("client"))
	request.Header.Set("Idempotency-Key", key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// postUntilServed sends a request again through any election, as the API asks.
func postUntilServed(t *testing.T, m *systemtest.System, path, key, body string) (answer string) {
	t.Helper()
	var status int
	testenv.Eventually(t, "an answer", func() bool {
		status, answer = post(t, m, path, key, body)
		return status != 0 && status != http.StatusServiceUnavailable
	})
	if status/100 != 2 {
		t.Fatalf("POST %s: %d %s", path, status, answer)
	}
	return answer
}
