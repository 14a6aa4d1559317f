package daemonload

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
)

// Class is that of the counters.
const Class = "counter"

const (
	addField   = "add"
	totalField = "total"
)

// Add returns the message that raises a counter.
func Add(amount int64) pcp.Message {
	return pcp.Message{Fields: []pcp.Field{{Name: addField, Value: strconv.FormatInt(amount, 10)}}}
}

// Total reads a counter's reply or its saved state.
func Total(m pcp.Message) (int64, error) {
	return strconv.ParseInt(cmp.Or(m.Get(totalField), "0"), 10, 64)
}

type counter struct{ app.DaemonBase }

func (counter) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	amount, err := strconv.ParseInt(m.Get(addField), 10, 64)
	total, totalErr := Total(*c.Saved())
	if err := cmp.Or(err, totalErr); err != nil {
		return err
	}
	if c.Saved().Set(totalField, strconv.FormatInt(total+amount, 10)); m.Asked {
		return c.Reply(*c.Saved())
	}
	return nil
}

func serveDaemons(_ *cobra.Command, args []string) error {
	app.RegisterDaemon(Class, func() app.Daemon { return new(counter) })
	return rig.Profiled(args, func() error {
		if err := app.ListenAndServe("127.0.0.1:0", http.NotFoundHandler()); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}

// StartCounters starts daemons.
func StartCounters(ctx context.Context, c *client.Client, count int) ([]*client.Daemon, error) {
	daemons := make([]*client.Daemon, count)
	return daemons, Each(count, func(n int) (err error) {
		daemons[n], err = c.Daemons().Start(ctx, Class, client.DaemonOptions{})
		return err
	})
}

type daemonCounters struct {
	client  *client.Client
	daemons []*client.Daemon
}

func dialDaemons(ctx context.Context, target Target) (counters, error) {
	c, err := client.Dial(ctx, target.Address, client.WithToken(target.Token))
	if err != nil {
		return nil, err
	}
	daemons, err := StartCounters(ctx, c, target.Counters)
	return daemonCounters{c, daemons}, err
}

func (d daemonCounters) add(ctx context.Context, counter int, amount int64, body []byte) error {
	message := Add(amount)
	message.Body = body
	return whileFull(func() error {
		_, err := d.daemons[counter].Send(ctx, message)
		return err
	})
}

// await adds nothing, behind the other messages.
func (d daemonCounters) await(ctx context.Context, counter int) error {
	return whileFull(func() error {
		_, err := d.daemons[counter].Ask(ctx, Add(0))
		return err
	})
}

func whileFull(send func() error) error {
	err := send()
	for waited := time.Duration(0); errors.Is(err, client.ErrMailboxFull) && waited < rig.Patience; waited += time.Millisecond {
		time.Sleep(time.Millisecond)
		err = send()
	}
	return err
}

func (d daemonCounters) saved(ctx context.Context, counter int) (int64, error) {
	details, err := d.daemons[counter].Show(ctx)
	if err != nil {
		return 0, err
	}
	return Total(details.Saved)
}

func (d daemonCounters) close() { d.client.Close() }
