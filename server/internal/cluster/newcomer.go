package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/server/internal/replica"
	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/store"
)

const joinTimeout = time.Minute

// Newcomer is a state directory that is to become a member's.
type Newcomer struct {
	Dir      string
	System   string // empty for that of the cluster
	Listen   string // with its port
	Database string
	Join     string // addresses of members, with commas
	Token    client.TokenSource
}

// Settle makes the directory a member's, unless it is already, and returns the system's ID. The member enrols when it runs.
func (n Newcomer) Settle(ctx context.Context) (system string, err error) {
	identity, err := memberlink.Load(n.Dir)
	switch {
	case err != nil:
		return "", err
	case identity != nil:
		return identity.System, n.checkCluster(ctx, *identity)
	case n.Join == "":
		return n.System, nil
	}
	if _, err := os.Stat(filepath.Join(n.Dir, central.JournalName)); err == nil {
		return "", fmt.Errorf("%s holds central services of their own, whose locks would be lost; join with an empty state directory", n.Dir)
	}
	if n.Database == "" {
		return "", errNeedsPostgreSQL
	}
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	invited, err := n.apply(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot join %s: %w", n.Join, err)
	}
	for _, name := range central.SharedFiles {
		if err := shared.Files(n.Dir).Put(ctx, name, invited.Files[name]); err != nil {
			return "", err
		}
	}
	return invited.Identity.System, replica.Prepare(n.Dir, invited.Identity)
}

func (n Newcomer) addresses() (addresses []string) {
	for address := range strings.SplitSeq(n.Join, ",") {
		if address = hostPort(address); address != "" {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// checkCluster fails only on the word of a member that is there, since members may start in any order.
func (n Newcomer) checkCluster(ctx context.Context, identity memberlink.Identity) error {
	if n.System != "" && n.System != identity.System {
		return fmt.Errorf("%s is a member of system %s, not %s", n.Dir, identity.System, n.System)
	}
	link, err := memberlink.New(identity)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, address := range n.addresses() {
		if address == identity.Self.Address {
			continue
		}
		if _, err := link.Ask(ctx, memberlink.Member{Address: address}, memberlink.Enquire); errors.Is(err, memberlink.ErrOtherCluster) {
			return fmt.Errorf("cannot join %s: %s is the directory of a member of another cluster; join with an empty one", address, n.Dir)
		}
	}
	return nil
}

// dial returns the address that has answered too, since a single node that listens on all takes it for its own.
func (n Newcomer) dial(ctx context.Context) (first *client.Client, reached string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mutex sync.Mutex
	var dialing sync.WaitGroup
	for address := range strings.SplitSeq(n.Join, ",") {
		dialing.Go(func() {
			c, failure := client.Dial(ctx, address, client.WithTokenSource(n.Token), client.WithLabel("weft central --join"))
			mutex.Lock()
			defer mutex.Unlock()
			switch {
			case failure != nil:
				err = cmp.Or(err, failure)
			case first != nil:
				c.Close()
			default:
				first, reached = c, hostPort(address)
				cancel()
			}
		})
	}
	if dialing.Wait(); first == nil {
		return nil, "", err
	}
	return first, reached, nil
}

func (n Newcomer) apply(ctx context.Context) (invited invitation, err error) {
	if slices.ContainsFunc(n.addresses(), func(address string) bool { return strings.HasPrefix(address, "unix:") }) {
		return invited, errors.New("members reach each other over the network, not through a Unix socket; write HOST:PORT, such as 10.0.0.1:3200")
	}
	if _, err := n.Token(); err != nil && os.Getenv("WEFT_TOKEN")+os.Getenv("WEFT_TOKEN_FILE") == "" {
		return invited, errors.New("that needs the admin token; set $WEFT_TOKEN to the contents of a member's admin.token, or $WEFT_TOKEN_FILE to a copy of that file")
	}
	c, reached, err := n.dial(ctx)
	if err != nil {
		return invited, err
	}
	defer c.Close()
	route, err := new(net.Dialer).DialContext(ctx, "udp", reached) // which sends nothing
	if err != nil {
		return invited, err
	}
	defer route.Close()
	own, _, _ := net.SplitHostPort(route.LocalAddr().String())
	a := application{Format: memberlink.Format, System: n.System, Address: advertised(n.Listen, own)}
	a.Reached, _, _ = net.SplitHostPort(reached)
	for ; invited.Identity.Key == nil; a.Checked = true {
		if invited, err = persist[invitation](ctx, c.Central(), functionInvite, a); err == nil && !a.Checked {
			err = store.CheckSame(ctx, store.Location{Dir: n.Dir, URL: n.Database, Shared: invited})
		} else if err == nil && invited.Identity.Key == nil {
			err = pause(ctx)
		}
		if err != nil {
			return invited, err
		}
	}
	invited.Identity.Self = memberlink.NewMember(a.Address)
	return invited, nil
}
