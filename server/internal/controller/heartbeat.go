package controller

import (
	"fmt"
	"time"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/icm"
)

// checksToHang is how many checks in a row must see no heartbeat. Counting
// checks rather than time keeps a stall of the controller from killing everyone.
const checksToHang = 4

func heartbeatCheck(hangTimeout config.Duration) time.Duration {
	return max(time.Duration(hangTimeout)/checksToHang, icm.TickPeriod)
}

// watchHeartbeat lasts from when a process serves until it exits.
func (c *controller) watchHeartbeat(p *child) {
	p.watch = c.after(config.Duration(heartbeatCheck(p.hangTimeout)), func() {
		if p.exited {
			return
		}
		// The slowest row counts: one stuck event loop is a hung ICM.
		beat := p.counters.Rows[0][counters.Heartbeat].Load()
		for i := range p.counters.Rows {
			beat = min(beat, p.counters.Rows[i][counters.Heartbeat].Load())
		}
		if beat != p.lastBeat {
			p.lastBeat, p.silentFor = beat, 0
		} else if p.silentFor++; p.silentFor >= checksToHang {
			c.killWithStacks(p, fmt.Sprintf("hung for %v (app.hang_timeout)", p.hangTimeout))
		}
		c.watchHeartbeat(p)
	})
}
