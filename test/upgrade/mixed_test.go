//go:build mixed

package upgrade_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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

// These tests run binaries of earlier releases, which "make upgrade-test" builds.

// earlier returns the path of "weft", or of "subject", the application of the function tests.
func earlier(name string) string { return filepath.Join(os.Getenv("WEFT_EARLIER"), name) }

// useEarlierApp finds the instance's ports, and returns a step that uses HTTP.
func (s *site) useEarlierApp() func() error {
	s.URL = s.AwaitOutput(`msg=serving .*at=(\S+)\n`)[1]
	s.Calls = s.AwaitOutput(`msg="taking calls" at=(\S+) `)[1]
	s.AwaitRunning()
	return func() error {
		if reply := systemtest.Post(systemtest.Web, s.URL+"/double", strings.NewReader("21")); strings.TrimSpace(reply.Text()) != "42" {
			return fmt.Errorf("a POST got %v", reply)
		}
		return nil
	}
}

// locking calls a function that fails with its input once it has a lock.
func locking(t *testing.T, pool *client.Pool) func() error {
	return func() error {
		for range 100_000 { // another caller may have the lock
			switch _, err := pool.Call(t.Context(), "lock", []byte("granted")); {
			case err == nil:
			case strings.Contains(err.Error(), "granted"):
				return nil
			default:
				return err
			}
		}
		return errors.New("the application never gets its lock")
	}
}

func TestAnEarlierApplicationServesThroughReloads(t *testing.T) {
	s := up(t, systemtest.Options{Deployed: true, Args: []string{earlier("subject")}})
	posts := s.useEarlierApp()
	worker, pool := s.Running("worker"), s.connector()
	traffic := startLoad(t, posts, calling(t, pool), locking(t, pool))
	for range 5 {
		traffic.advance()
		installed := s.install(realWeft(t))
		s.expectBinary(s.mustReload(), installed)
	}
	s.install(testenv.Must(os.ReadFile(earlier("weft"))))
	contains(t, s.Refused("reload"), "is of a release without weft reload")
	traffic.advance()
	t.Log("POSTs, calls and locks:", traffic.stop())
	equal(t, s.Running("worker"), worker)
}

func TestAClusterIsUpgradedMemberByMember(t *testing.T) {
	disk := site{t: t, installed: filepath.Join(t.TempDir(), "weft")}
	disk.install(testenv.Must(os.ReadFile(earlier("weft"))))
	cluster := systemtest.UpCluster(t, 3, systemtest.Options{Database: pgtest.URL(t), Prefix: startingFrom(disk.installed)})
	first := cluster.Members[0]

	var steps []func() error
	for name, weft := range map[string]string{"earlier": earlier("weft"), "present": systemtest.Build(t, "cmd/weft")} {
		s := site{t: t, System: systemtest.Launch(t, systemtest.Options{
			Join: cluster.Addresses(), Token: first.Token("admin"), Flags: []string{"--instance", name}, Args: []string{earlier("subject")}, Prefix: startingFrom(weft),
		})}
		steps = append(steps, s.useEarlierApp())
		pool := testenv.Must(client.NewPool([]string{s.Calls}, client.PoolOptions{Token: first.Token("client")}))
		defer pool.Close()
		if steps = append(steps, locking(t, pool)); name == "earlier" {
			contains(t, s.Refused("reload"), "is of a release without weft reload; restart weft")
		} else {
			s.Run("reload")
		}
	}
	c := testenv.Must(client.Dial(t.Context(), cluster.Addresses(), client.WithToken(first.Token("client")), client.WithTTL(time.Minute), client.WithPatience(time.Minute)))
	defer c.Close()
	held := testenv.Must(c.Lock(t.Context(), client.Exclusive("held", "throughout")))
	var fence uint64
	traffic := startLoad(t, append(steps, func() error {
		lock, err := c.Lock(t.Context(), client.Exclusive("cycled", "1"))
		if err != nil {
			return err
		} else if lock.Token() <= fence {
			return fmt.Errorf("token %d came after %d", lock.Token(), fence)
		}
		fence = lock.Token()
		return lock.Unlock(t.Context())
	})...)

	installed := disk.install(realWeft(t))
	for _, member := range slices.Clone(cluster.Members) {
		traffic.advance()
		member.Signal(syscall.SIGTERM)
		member.Exits(0)
		member = cluster.Restart(member)
		disk.expectBinary(member.Running("central"), installed)
		cluster.Await("all to be reachable", func(rows []server.ClusterMember) bool {
			return len(rows) == 3 && !slices.ContainsFunc(rows, func(row server.ClusterMember) bool { return !row.Reachable })
		})
		traffic.advance()
		member.Run("cluster", "transfer", member.Central) // so that it leads those that are still earlier
	}
	traffic.advance()
	t.Log("POSTs and locking calls of each instance, and lock cycles:", traffic.stop())
	check(t, held.Context().Err())
	check(t, held.Unlock(t.Context()))
}
