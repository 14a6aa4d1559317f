package userload

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
)

func callsCommand(o *options) *cobra.Command {
	var inputFile, group string
	cmd := o.command("calls FUNCTION", "Call a function on the instances of a logon group", func(ctx context.Context, args []string) (target, error) {
		input, err := readInput(inputFile)
		if err != nil {
			return target{}, err
		}
		c, err := o.system.dial(ctx, o.timeout)
		if err != nil {
			return target{}, err
		}
		pool, err := c.Pool(ctx, group, client.PoolOptions{})
		if err != nil {
			return target{}, errors.Join(err, c.Close())
		}
		return target{
			name: "calls of " + args[0],
			do: func(ctx context.Context, _ int64) error {
				_, err := pool.Call(ctx, args[0], input)
				return err
			},
			close: func() error { return errors.Join(pool.Close(), c.Close()) },
		}, nil
	})
	cmd.Example = "  weft-bench load calls shop.quote --rate 5000 --input basket.json"
	cmd.Args = oneArgument("a function")
	cmd.Flags().StringVar(&inputFile, "input", "", "send the content of this `file`")
	cmd.Flags().StringVar(&group, "group", "PUBLIC", "the logon `group`")
	return cmd
}

func locksCommand(o *options) *cobra.Command {
	var keys uint32
	cmd := o.command("locks", "Take and release locks, under a name that nobody else has", func(ctx context.Context, _ []string) (target, error) {
		c, err := o.system.dial(ctx, o.timeout)
		if err != nil {
			return target{}, err
		}
		// Locks of different names never conflict, whatever their wildcards.
		name := "weft-bench-" + rand.Text()
		return target{name: "lock + unlock of " + name, close: c.Close, do: func(ctx context.Context, number int64) error {
			if keys > 0 {
				number %= int64(keys)
			}
			lock, err := c.Lock(ctx, client.Exclusive(name, strconv.FormatInt(number, 10)))
			if err != nil {
				return err
			}
			return lock.Unlock(ctx)
		}}, nil
	})
	cmd.Example = "  weft-bench load locks --rate 20000\n  weft-bench load locks --rate 1000 --keys 1"
	cmd.Args = cobra.NoArgs
	cmd.Flags().Uint32Var(&keys, "keys", 0, "take turns at this `number` of keys, so that cycles can wait for each other (default: a new key each time)")
	return cmd
}
