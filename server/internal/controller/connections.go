package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/icm"
	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/server/internal/orders"
)

const (
	// All take a connectionQuery to a kernelwatch.Listing. A controller's function, like its first path, lists only its own parts.
	functionConnections   = orders.Connections
	pathConnections       = "/connections"
	pathSystemConnections = "/system/connections"

	// peersTimeout is how long a listing waits for an ICM, which adds little to it.
	peersTimeout = listingTimeout / 2
)

type connectionQuery struct {
	kernelwatch.Query
	// Except are the parts that have been asked directly.
	Except []string `json:"except,omitzero"`
}

func (q connectionQuery) wants(part string) bool {
	return cmp.Or(q.Instance, part) == part && !slices.Contains(q.Except, part)
}

func (q connectionQuery) limit() int { return cmp.Or(q.Limit, kernelwatch.DefaultLimit) }

func (q connectionQuery) check() error {
	if q.Limit < 0 || q.Limit > kernelwatch.MaxLimit {
		return protocol.Errorf(protocol.CodeInvalid, "the limit must be from 1 to %d", kernelwatch.MaxLimit)
	}
	return nil
}

func unlisted(part string, err error) kernelwatch.Listing {
	return kernelwatch.Listing{Parts: []kernelwatch.Part{{Instance: part, Error: reasonOf(err).Error()}}}
}

// Connections implements System.
func (r Remote) Connections(ctx context.Context, query kernelwatch.Query) (kernelwatch.Listing, error) {
	return client.CallJSON[kernelwatch.Listing](ctx, r.Central, functionConnections, query)
}

// Connections implements System. For the directory's own parts it needs only their controllers.
func (c Client) Connections(ctx context.Context, query kernelwatch.Query) (all kernelwatch.Listing, _ error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	q := connectionQuery{Query: query}
	add := func(socket, path string) error {
		listing, err := ask[kernelwatch.Listing](ctx, c.Dir, socket, path, q)
		for _, part := range listing.Parts {
			q.Except = append(q.Except, part.Instance)
		}
		all.Add(listing, max(q.limit(), 0))
		return err
	}
	sockets, err := c.sockets(ctx)
	for _, socket := range sockets {
		err = cmp.Or(err, add(socket, pathConnections))
	}
	if err == nil && (q.Instance == "" || len(all.Parts) == 0) {
		err = add(sockets[0], pathSystemConnections)
	}
	return all, err
}

// systemConnections has central services list the parts of other controllers.
func (c *controller) systemConnections(ctx context.Context, q connectionQuery) (others kernelwatch.Listing, _ error) {
	names := []string{kernelwatch.Central}
	c.reading(func() {
		for _, peer := range c.peers {
			names = append(names, peer.Name)
		}
	})
	if names = slices.DeleteFunc(names, func(name string) bool { return !q.wants(name) }); len(names) == 0 && c.icm != nil && q.Instance == "" {
		return others, nil
	}
	ctx, cancel := context.WithTimeout(ctx, relayTimeout+2*time.Second)
	defer cancel()
	others, err := relay[kernelwatch.Listing](ctx, c, functionConnections, q)
	if err == nil || q.Instance != "" {
		return others, err
	}
	if c.icm == nil { // it does not know their names
		names = []string{"other instances"}
	}
	for _, name := range names {
		others.Add(unlisted(name, err), 0)
	}
	return others, nil
}

func (s switchboard) connections(ctx context.Context, q connectionQuery) (all kernelwatch.Listing, _ error) {
	if err := q.check(); err != nil {
		return all, err
	}
	names := []string{kernelwatch.Central}
	for _, m := range s.services.Members() {
		if m.Kind == protocol.KindInstance {
			names = append(names, m.Name)
		}
	}
	if q.Instance != "" && !slices.Contains(names, q.Instance) {
		return all, protocol.Errorf(protocol.CodeInvalid, "%s; weft instances lists them", nearmatch.Unknown("instance", q.Instance, names))
	}
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	var asking sync.WaitGroup
	var mu sync.Mutex
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !q.wants(name) }) {
		asking.Go(func() {
			listing, err := s.connectionsOf(ctx, kernelwatch.Query{Instance: name, Limit: q.Limit})
			if err != nil {
				listing = unlisted(name, fmt.Errorf("it does not answer: %w", err))
			}
			mu.Lock()
			defer mu.Unlock()
			all.Add(listing, q.limit())
		})
	}
	asking.Wait()
	return all, nil
}

func (s switchboard) connectionsOf(ctx context.Context, query kernelwatch.Query) (kernelwatch.Listing, error) {
	if query.Instance != kernelwatch.Central {
		return client.CallJSON[kernelwatch.Listing](ctx, memberCalls{s.services, query.Instance}, functionConnections, query)
	}
	return Client{Dir: s.dir}.centralConnections(ctx, query)
}

// centralConnections asks the controller of the directory's central services.
func (c Client) centralConnections(ctx context.Context, query kernelwatch.Query) (kernelwatch.Listing, error) {
	sockets, err := c.sockets(ctx)
	if err != nil {
		return kernelwatch.Listing{}, err
	}
	return ask[kernelwatch.Listing](ctx, c.Dir, sockets[0], pathConnections, query)
}

// connections lists those of this controller's parts.
func (c *controller) connections(ctx context.Context, q connectionQuery) (all kernelwatch.Listing, _ error) {
	if err := q.check(); err != nil {
		return all, err
	}
	if c.icm != nil && q.wants(c.instance) {
		listing := c.listPorts(c.instance, c.instancePorts(), q.limit())
		c.addPeers(ctx, &listing, q.limit())
		all.Add(listing, q.limit())
	}
	if c.central != nil && q.wants(kernelwatch.Central) {
		all.Add(c.listPorts(kernelwatch.Central, c.servicePorts(), q.limit()), q.limit())
	}
	return all, nil
}

// listPorts returns a listing of one part.
func (c *controller) listPorts(name string, ports []kernelwatch.Port, limit int) kernelwatch.Listing {
	listing := kernelwatch.Installed().List(name, ports, limit)
	if part := &listing.Parts[0]; c.filter.missing != nil {
		part.Note("Kernel wait, time in the accept queue and time lost to retransmissions are missing. They need eBPF, and %v.", c.filter.missing)
	} else if part.Watched < part.Total {
		part.Note("eBPF had no room for %d connections, which have only what TCP_INFO offers. Raise telemetry.ebpf_connections.", part.Total-part.Watched)
	}
	return listing
}

// addPeers adds what only the ICM knows: the clients behind proxies, and connections to Unix sockets.
func (c *controller) addPeers(ctx context.Context, listing *kernelwatch.Listing, limit int) {
	var worthAsking, proxied bool
	c.reading(func() {
		worthAsking = slices.ContainsFunc(c.ports, func(p *port) bool { return p.path != "" || len(p.setting.ProxyFrom) > 0 })
	})
	if !worthAsking {
		return
	}
	query, part := icm.PeersQuery{Limit: limit - len(listing.Connections)}, &listing.Parts[0]
	for _, row := range listing.Connections {
		query.Listed = append(query.Listed, icm.Ends{Local: row.Local, Peer: row.Remote})
	}
	ctx, cancel := context.WithTimeout(ctx, peersTimeout)
	defer cancel()
	unixSockets := 0
	err := askICMs(ctx, c, icm.QuestionPeers, always(query), func(_ *child, peers icm.Peers) {
		for place, address := range peers.Clients {
			if place >= 0 && place < len(query.Listed) {
				listing.Connections[place].Remote, listing.Connections[place].Proxy, proxied = address, query.Listed[place].Peer, true
			}
		}
		for _, row := range peers.Unix {
			row.Instance = c.instance
			listing.Connections = append(listing.Connections, row)
		}
		unixSockets += peers.UnixSockets
	})
	if proxied {
		part.Note("Behind a proxy the address is the client's, but the round trip and the other figures are the proxy's.")
	}
	if part.Total += unixSockets; unixSockets > 0 {
		part.Note("Connections to a Unix socket have no figures, as they are not TCP.")
	}
	if err != nil {
		part.Note("Clients behind a proxy, and connections to a Unix socket, are missing: %v.", err)
	}
}
