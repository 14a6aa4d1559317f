package controller

import (
	"cmp"
	"context"
	"os"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/cluster"
)

// joinCluster comes before the credentials are loaded, since a new member gets the cluster's.
func (c *controller) joinCluster(signals <-chan os.Signal) error {
	if c.central == nil {
		return nil
	}
	settings := c.config.Central
	if settings.Join != "" {
		if err := checkCentralAddresses(settings.Join); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-signals:
			c.askStop()
			cancel()
		case <-ctx.Done():
		}
	}()
	system, err := cluster.Newcomer{
		Dir: c.config.Dir, System: c.config.System, Listen: c.centralPorts.locks.withPort(settings.Address),
		Database: settings.Database, Join: settings.Join, Token: client.EnvironmentToken(),
	}.Settle(ctx)
	cancel()
	<-watched
	c.system = cmp.Or(system, c.system)
	return err
}
