package enqueue

import (
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

func TestElectionsNeitherSaveADeadLeaseNorShortenALiveOne(t *testing.T) {
	const ttl, tick = 10 * time.Second, 50 * time.Millisecond
	for _, reign := range []time.Duration{2 * tick, 700 * time.Millisecond, 3 * time.Second, ttl - time.Second} {
		for _, rebuild := range []string{"log", "snapshot"} {
			table := NewReplicated(Limits{}, 1)
			table.Start(newBatch(), 0, false)
			dead, live := open(table, "dead", ttl).ID, open(table, "live", ttl).ID
			lives := func(id protocol.LeaseID) bool {
				_, err := table.Lookup(id)
				return err == nil
			}
			var log []byte
			var now, renewed time.Duration
			for lives(dead) || now < 3*ttl {
				for range reign / tick {
					if table.Tick(newBatch(), tick); !lives(live) || now < ttl && !lives(dead) {
						t.Fatalf("reigns of %v, from a %s: a lease ended early, at %v", reign, rebuild, now)
					}
					if now += tick; now-renewed >= ttl-tick { // at the last moment
						testenv.Check(t, table.Renew(testenv.Must(table.Lookup(live))))
						renewed = now
					}
				}
				if now > 3*ttl && lives(dead) {
					t.Fatalf("reigns of %v, from a %s: the dead lease still lives at %v", reign, rebuild, now)
				}
				if log = append(log, drain(table)...); rebuild == "snapshot" {
					log = snapshot(table)
				}
				table = NewReplicated(Limits{}, 1)
				testenv.Check(t, table.Apply(log))
				table.Start(newBatch(), 0, false)
			}
		}
	}
}
