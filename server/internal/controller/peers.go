package controller

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/loopback"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/directory"
)

// followMembers keeps the list of the other instances. The last one stands while central services are away.
func (c *controller) followMembers() {
	for life := c.seat.life; life.Err() == nil; waits.Sleep(life, rejoinPause) {
		watch, err := c.seat.connection().Watch(life, client.WatchOptions{Loads: true})
		if err != nil {
			continue // stayJoined tells the operator
		}
		for event, err := watch.Next(life); err == nil; event, err = watch.Next(life) {
			if kind := event.Member.Kind; kind == "" || kind == protocol.KindInstance {
				c.setPeers(watch.Members())
			}
		}
		watch.Close()
	}
}

func (c *controller) setPeers(members []protocol.Member) {
	peers := slices.DeleteFunc(members, func(m protocol.Member) bool { return m.Kind != protocol.KindInstance || m.Name == c.instance })
	c.locked(func() {
		c.peers = peers
		if slices.ContainsFunc(peers, func(m protocol.Member) bool { return !onThisHost(m) }) {
			c.warnOfLoopback()
		}
		c.direct()
	})
}

func onThisHost(member protocol.Member) bool {
	host, _ := os.Hostname() // always there on Linux
	return member.Host == host
}

func (c *controller) pushed(name string, data []byte) {
	switch name {
	case catalog.VersionPush:
		c.follower.news.send()
	case credentials.CallKeysPush:
		c.access.pushed(data)
		c.locked(c.direct)
		c.setKeyed()
		c.follower.untidy.send()
	}
}

// direct brings the directory up to date, and sends it to the ICMs if it has changed.
func (c *controller) direct() {
	list := directory.Directory{System: c.system, Instance: c.instance, Drained: c.saved.drained, Vacant: c.vacant, Keys: c.access.callKeys()}
	list.Behind, list.Applications, list.Workers = c.behind, c.directoryEntries(), c.wantedWorkers()
	list.Holds = c.saved.holds
	for _, peer := range c.peers {
		list.Others = append(list.Others, entryFor(peer))
	}
	encoded, _ := json.Marshal(list) // plain data
	if !bytes.Equal(encoded, c.directory.Settings) {
		c.directory = control.Message{Kind: control.Directory, Version: c.directory.Version + 1, Settings: encoded}
		c.tellAll(RoleICM, c.directory)
	}
}

func entryFor(peer protocol.Member) directory.Instance {
	entry := directory.Instance{Name: peer.Name, Address: peer.FunctionAddress, Functions: peer.Functions, Load: int(peer.Load)}
	switch {
	case loopback.Address(peer.FunctionAddress) && !onThisHost(peer): // it would lead a caller to the wrong instance
		entry.Address, entry.Obstacle = "", "has its function port on another host's loopback"
	case peer.State != protocol.StateRunning:
		entry.Obstacle = State(peer.State).obstacle()
	case peer.Drained:
		entry.Obstacle = "is drained"
	}
	return entry
}
