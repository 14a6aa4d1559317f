package servers

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/bench/internal/rig"
)

// etcdSettings put snapshots and the quota out of reach. Committing the database less
// often than by default is slower: each transaction copies what is not yet committed.
var etcdSettings = []string{"--logger=zap", "--log-level=error", "--pre-vote", "--quota-backend-bytes=8000000000", "--snapshot-count=1000000"}

// FindEtcd returns a starter, or the reason why etcd cannot run here. It has no TLS or
// authentication. An election timeout of 0 is its default.
func FindEtcd(r *rig.Rig, electionTimeout time.Duration) (ClusterStarter, error) {
	path, err := r.FindPeer("etcd", "--version")
	settings := etcdSettings
	if millis := electionTimeout.Milliseconds(); millis > 0 {
		settings = slices.Concat(settings, []string{fmt.Sprint("--election-timeout=", millis), fmt.Sprint("--heartbeat-interval=", millis/10)})
	}
	return func(ctx context.Context, r *rig.Rig, setup Setup) (*Cluster, error) {
		c := new(Cluster)
		dir, err := r.TempDir()
		if err != nil {
			return c, err
		}
		addresses, err := rig.FreeAddresses(2 * clusterSize)
		if err != nil {
			return c, err
		}
		var peers []string
		for i := range clusterSize {
			c.Members, peers = append(c.Members, &Server{Address: addresses[i]}), append(peers, fmt.Sprintf("m%d=http://%s", i, addresses[clusterSize+i]))
		}
		c.leader = func(ctx context.Context) (int, error) { return etcdLeader(ctx, c.Members) }
		c.start = func(ctx context.Context, i int) error {
			name, peer, _ := strings.Cut(peers[i], "=")
			own := c.Members[i].URL("")
			cmd := exec.Command(path, append([]string{"--name", name, "--initial-cluster", strings.Join(peers, ","), "--listen-peer-urls", peer,
				"--initial-advertise-peer-urls", peer, "--listen-client-urls", own, "--advertise-client-urls", own}, settings...)...)
			cmd.Dir, cmd.Env = dir, append(os.Environ(), PeerGC())
			return c.Members[i].startFront(ctx, r, setup.CPUs, cmd, func() error { return nil }) // it answers only with a majority
		}
		return c, c.startAll(ctx)
	}, err
}

func etcdLeader(ctx context.Context, members []*Server) (leader int, err error) {
	type view struct{ Leader, RaftIndex string }
	var views []view
	leader = -1
	for i, member := range members {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, member.URL("/v3/maintenance/status"), strings.NewReader("{}"))
		if err != nil {
			return 0, err
		}
		reply, err := prober.Do(request)
		if err != nil {
			return 0, err
		}
		var status struct {
			view
			Header struct {
				ID string `json:"member_id"`
			}
		}
		err = json.NewDecoder(reply.Body).Decode(&status)
		if reply.Body.Close(); err != nil {
			return 0, err
		}
		if views = append(views, status.view); status.Leader != "" && status.Leader == status.Header.ID {
			leader = i
		}
	}
	if views = slices.Compact(views); leader < 0 || len(views) > 1 {
		return 0, fmt.Errorf("etcd's members say %+v", views)
	}
	return leader, nil
}
