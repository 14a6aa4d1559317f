package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/orders"
	"github.com/weft/weft/server/internal/replica"
)

const (
	orderTimeout = 30 * time.Second
	orderPause   = 50 * time.Millisecond
)

// Operator gives a cluster orders, which outlast changes of its leader.
type Operator struct{ Central client.Callable }

// Members lists the members.
func (o Operator) Members(ctx context.Context) ([]replica.Status, error) {
	return persist[[]replica.Status](ctx, o.Central, orders.Cluster, struct{}{})
}

// Transfer makes a member the leader, or with no name any other, and returns it.
func (o Operator) Transfer(ctx context.Context, name string) (to replica.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	members, err := o.Members(ctx)
	if err != nil {
		return to, err
	}
	to, found := replica.Heir(members)
	if name != "" {
		to, err = find(members, name)
	} else if !found {
		err = errors.New("no other member can take over; weft cluster lists them")
	}
	leads := func(m replica.Status) bool { return m.Leader && m.ID == to.ID }
	for round := 0; err == nil && !slices.ContainsFunc(members, leads); round++ {
		if round%int(time.Second/orderPause) == 0 {
			_, err = persist[struct{}](ctx, o.Central, functionTransfer, to.ID)
		}
		if err = cmp.Or(err, pause(ctx)); err == nil {
			members, err = o.Members(ctx)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("member %s has not become the leader within %v; see its log", to.Member, orderTimeout)
	}
	return to, err
}

// Remove takes a member out, after a hand-over if it leads, and returns it.
func (o Operator) Remove(ctx context.Context, name string) (gone replica.Status, err error) {
	members, err := o.Members(ctx)
	if err == nil {
		gone, err = find(members, name)
	}
	if err == nil && len(members) == 1 {
		err = errors.New("the only member cannot be removed")
	} else if err == nil && gone.Leader {
		_, err = o.Transfer(ctx, "")
	}
	if err == nil {
		_, err = persist[struct{}](ctx, o.Central, functionRemove, gone.ID)
	}
	return gone, err
}

// persist repeats a call that does no harm twice, while it fails for a change of leader.
func persist[Out, In any](ctx context.Context, central client.Callable, function string, in In) (out Out, err error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	for {
		if out, err = client.CallJSON[Out](ctx, central, function, in); !interrupted(err) || pause(ctx) != nil {
			return out, err
		}
	}
}

func interrupted(err error) bool {
	return errors.Is(err, protocol.CallUnavailable) || errors.Is(err, protocol.CallLost) || errors.Is(err, protocol.CallCancelled)
}

func pause(ctx context.Context) error {
	waits.Sleep(ctx, orderPause)
	return ctx.Err()
}
