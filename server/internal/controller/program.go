package controller

import (
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/server/internal/config"
)

const (
	// The pause between tries of a program's ready address doubles from the first to the second of these.
	firstProbePause, lastProbePause = 2 * time.Millisecond, 100 * time.Millisecond
	probeTimeout                    = time.Second
)

func programUnits(programs map[string]config.Program) (units []*unit) {
	for _, name := range slices.Sorted(maps.Keys(programs)) {
		units = append(units, &unit{name: name, role: RoleProgram, program: programs[name]})
	}
	return units
}

// startProgram takes a program for running at once, or when its ready address accepts a connection.
func (c *controller) startProgram(p *child) {
	network, address := "tcp", p.unit.program.ReadyAddress
	if address == "" {
		c.running(p)
		return
	}
	if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		network, address = "unix", path
	}
	go func() {
		for wait, starting := firstProbePause, true; starting; wait = min(2*wait, lastProbePause) {
			time.Sleep(wait)
			if conn, err := net.DialTimeout(network, address, probeTimeout); err == nil {
				conn.Close()
				c.locked(func() { c.running(p) })
			}
			c.reading(func() { starting = p.state == StateStarting && !p.exited })
		}
	}()
}
