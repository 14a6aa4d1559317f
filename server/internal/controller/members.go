package controller

import (
	"context"
	"slices"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/server/internal/orders"
	"github.com/weft/weft/server/internal/replica"
)

// memberAddress returns "" unless the controller's central services are a member of a cluster.
func (c *controller) memberAddress() string {
	if c.central != nil {
		if identity, _ := memberlink.Load(c.config.Dir); identity != nil { // central services report a damaged file
			return identity.Self.Address
		}
	}
	return ""
}

// sharesController reports whether two rows are of one instance, or else of the same central services.
func (s Status) sharesController(other Status) bool {
	if s.Instance == "" || other.Instance == "" {
		return s.Instance == other.Instance && s.Member == other.Member || s.Member != "" && s.Member == other.Member
	}
	return s.Instance == other.Instance
}

// withOtherMembers puts a row in front for each member of a cluster that has none, with what the leader knows of it.
func (s switchboard) withOtherMembers(ctx context.Context, rows []Status) []Status {
	members, _ := client.CallJSON[[]replica.Status](context.WithoutCancel(ctx), s.services.Reader(), orders.Cluster, struct{}{}) // the rest is still of use
	others := []Status{}
	for _, m := range members {
		if len(members) > 1 && !slices.ContainsFunc(rows, func(row Status) bool { return row.Member == m.Address }) {
			row := Status{Name: string(RoleCentral), Role: RoleCentral, Member: m.Address, State: StateUnreachable}
			if m.Reachable {
				row.State = StateRunning
			}
			others = append(others, row)
		}
	}
	return append(others, rows...)
}
