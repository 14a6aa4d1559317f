package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/orders"
	"github.com/weft/weft/server/internal/replica"
	"github.com/weft/weft/server/internal/version"
)

// The functions beside orders.Cluster, all for administrators and in JSON.
const (
	functionInvite   = "weft.cluster.invite"   // an application, to an invitation
	functionRemove   = "weft.cluster.remove"   // a member's ID, to nothing
	functionTransfer = "weft.cluster.transfer" // the same
)

func (m *member) serveFunctions(services *central.Server) {
	services.Serve(orders.Cluster, protocol.MayRead, client.JSON(func(context.Context, struct{}) ([]replica.Status, error) {
		members := m.node.Members()
		for i := range members {
			if members[i].ID == m.identity.Self.ID {
				members[i].Version = version.Weft()
			}
		}
		return members, nil
	}))
	services.Serve(functionInvite, protocol.MayAdminister, client.JSON(func(ctx context.Context, a application) (i invitation, err error) {
		defer func() { services.Audit(ctx, "cluster join", a.Address, "", err) }()
		if err := errors.Join(a.check(services.System(), m.identity.Self.Address), m.node.CheckRoom(a.Address)); err != nil {
			return i, err
		}
		i = invitation{Identity: m.identity, Files: map[string][]byte{}}
		i.Identity.Contacts = nil
		for _, status := range m.node.Members() {
			i.Identity.Contacts = append(i.Identity.Contacts, status.Member)
		}
		for _, name := range central.SharedFiles {
			i.Files[name] = m.node.Values()[name]
		}
		return i, nil
	}))
	services.Serve(functionRemove, protocol.MayAdminister, client.JSON(func(ctx context.Context, id string) (none struct{}, err error) {
		if status, listed := m.node.Find(id); listed { // or else this is a resend
			err = m.node.Remove(id)
			services.Audit(ctx, "cluster remove", status.Address, "member "+id, err)
		}
		return none, err
	}))
	services.Serve(functionTransfer, protocol.MayAdminister, client.JSON(func(ctx context.Context, id string) (none struct{}, err error) {
		to, _ := m.node.Find(id)
		if to.Leader {
			return none, nil
		} else if !to.Voter || !to.Reachable {
			err = fmt.Errorf("member %s cannot lead, as it has no vote or cannot be reached", id)
		}
		if services.Audit(ctx, "cluster transfer", to.Address, "member "+id, err); err == nil {
			go func() { _ = m.node.Transfer(to.Member) }() // which ends this call; its caller sees the outcome in the list
		}
		return none, err
	}))
}

// find picks a member by its ID, address or name.
func find(members []replica.Status, text string) (replica.Status, error) {
	matches := slices.DeleteFunc(slices.Clone(members), func(m replica.Status) bool { return m.ID != text && m.Address != text && m.Name != text })
	switch len(matches) {
	case 0:
		return replica.Status{}, fmt.Errorf("no member has the ID, address or name %q; weft cluster lists them", text)
	case 1:
		return matches[0], nil
	}
	return replica.Status{}, fmt.Errorf("%d members are named %q; give an ID or an address", len(matches), text)
}
