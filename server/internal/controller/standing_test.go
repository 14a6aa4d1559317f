package controller

import (
	"math"
	"net/netip"
	"testing"

	"github.com/weft/weft/protocol"
)

func TestLoadArrivesAtTheShareInUse(t *testing.T) {
	for _, c := range []struct {
		from  uint32
		inUse int64
		room  int
		want  uint32
	}{
		{0, 1, 4000, 1}, {0, 4, 10, 400}, {900, 0, 10, 0}, {0, 30, 10, 3000}, {5, -7, 10, 0}, {0, math.MaxInt64, 1, 1_000_000},
	} {
		load := c.from
		for range 32 {
			load = nextLoad(load, c.inUse, c.room)
		}
		if load != c.want {
			t.Errorf("%+v arrived at %d", c, load)
		}
	}
	if load := nextLoad(0, 10, 10); load != 500 {
		t.Errorf("one sample moved the load to %d", load)
	}
}

func TestAgentLine(t *testing.T) {
	for _, c := range []struct {
		state   State
		drained bool
		load    uint32
		want    string
	}{
		{StateRunning, false, 0, "ready up 100%"}, {StateRunning, false, 255, "ready up 75%"}, {StateRunning, false, 5000, "ready up 1%"},
		{StateRunning, true, 0, "drain up"}, {StateStopping, false, 0, "drain up"},
		{StateStarting, true, 0, "down #no worker is running"}, {StateStopped, false, 0, "stopped #the instance is stopped"},
	} {
		if got := agentLine(c.state, c.drained, c.load); got != c.want+"\n" {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestAdvertisedAddress(t *testing.T) {
	for _, c := range []struct {
		bound            []string
		configured, want string
	}{
		{[]string{"127.0.0.1:3300"}, "", "127.0.0.1:3300"},
		{[]string{"127.0.0.1:3300"}, "nat.example", "127.0.0.1:3300"},
		{[]string{"127.0.0.1:3300", "10.0.0.7:3301"}, "", "10.0.0.7:3301"},
		{[]string{"[::]:3300"}, "", "10.0.0.5:3300"},
		{[]string{"0.0.0.0:3300"}, "fd00::1", "[fd00::1]:3300"},
		{[]string{"10.0.0.7:3300"}, "nat.example", "nat.example:3300"},
		{[]string{"unix:/run/http.sock"}, "nat.example", ""},
	} {
		var all ports
		for _, address := range c.bound {
			all = append(all, &port{listener: listener{url: address}})
		}
		if got := all.advertised(c.configured, netip.MustParseAddr("10.0.0.5")); got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestNoCallIsReferredToAnotherHostsLoopback(t *testing.T) {
	for address, referred := range map[string]bool{
		"127.0.0.1:3300": false, "[::1]:3300": false, "localhost:3300": false, "10.0.0.7:3300": true, "app1.example:3300": true,
	} {
		peer := protocol.Member{State: protocol.StateRunning, FunctionAddress: address}
		peer.Host = "another host"
		if entry := entryFor(peer); (entry.Address != "") != referred {
			t.Errorf("%s gave %+v", address, entry)
		}
	}
}
