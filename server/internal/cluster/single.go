package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/server/internal/orders"
	"github.com/weft/weft/server/internal/replica"
	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/version"
)

// singleID stands for the ID that a single node lacks.
const singleID = "single"

// RunSingle runs central services on their journal until ctx ends, or until another member asks to join.
// It then makes them a cluster's only member, and returns its identity for RunMember.
func RunSingle(ctx context.Context, options Options) (*memberlink.Identity, error) {
	life, grow := context.WithCancel(ctx)
	defer grow()
	var founder atomic.Pointer[memberlink.Identity]
	c := options.Central
	c.Extend = func(services *central.Server) {
		serveSingle(services, c, func(address string) {
			founder.CompareAndSwap(nil, new(memberlink.NewIdentity(services.System(), address)))
			grow()
		})
	}
	services, err := options.Serve(life, c, options.Admin, options.Ready)
	identity := founder.Load()
	if err != nil || identity == nil || ctx.Err() != nil {
		return nil, err
	}
	if err := replica.Found(c.Dir, *identity, services.Table(), sharedFiles(c.Dir, central.SharedFiles...), time.Now()); err != nil {
		return nil, fmt.Errorf("cannot turn central services into a cluster: %w", err)
	}
	return identity, nil
}

func sharedFiles(dir string, names ...string) map[string][]byte {
	files := map[string][]byte{}
	for _, name := range names {
		files[name] = shared.Files(dir).Get(name)
	}
	return files
}

func serveSingle(services *central.Server, options central.Options, grow func(address string)) {
	services.Serve(orders.Cluster, protocol.MayRead, client.JSON(func(context.Context, struct{}) ([]replica.Status, error) {
		self := memberlink.NewMember(services.Addr())
		self.ID = singleID
		return []replica.Status{{Member: self, Voter: true, Leader: true, Reachable: true, Version: version.Weft()}}, nil
	}))
	services.Serve(functionInvite, protocol.MayAdminister, client.JSON(func(ctx context.Context, a application) (invitation, error) {
		address := advertised(services.Addr(), a.Reached)
		err := a.check(services.System(), address)
		if options.Database == "" {
			err = errors.New("these central services keep their database in SQLite, and " + errNeedsPostgreSQL.Error())
		}
		if err == nil && a.Checked { // the first leader needs the database
			if err = services.Store().Change(ctx, func(*store.Tx) error { return nil }); err == nil {
				grow(address)
			}
		}
		if err != nil {
			services.Audit(ctx, "cluster join", a.Address, "", err)
		}
		return invitation{Files: sharedFiles(options.Dir, store.BindingName)}, err
	}))
}
