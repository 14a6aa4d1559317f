package server

import (
	"os"
	"time"

	"github.com/weft/weft/server/internal/cluster"
	"github.com/weft/weft/server/internal/replica"
)

type (
	// Cluster gives orders about the members of central services.
	Cluster = cluster.Operator
	// ClusterMember is a row of "weft cluster".
	ClusterMember = replica.Status
	// ClusterRecovery is what a member has of a cluster that has lost its majority.
	ClusterRecovery = cluster.Recovery
)

// RecoverCluster makes a stopped member the only one of a new cluster, or unless confirmed only says what that would do.
func RecoverCluster(dir string, confirmed bool) (ClusterRecovery, error) {
	if _, err := os.Stat(dir); err == nil { // a claim would create it
		release, err := claimToWrite(dir)
		if err != nil {
			return ClusterRecovery{}, err
		}
		defer release()
	}
	return cluster.Recover(dir, confirmed, time.Now())
}
