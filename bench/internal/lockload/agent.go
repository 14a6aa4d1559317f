// Package lockload is the process that takes and releases locks, through the
// client of Weft or of a peer.
package lockload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/rig"
)

// CommandName starts an Agent. Its optional argument is a file for a CPU profile.
const CommandName = "call-locks"

// Agent is the harness's end of the process.
type Agent = rig.Agent[Order, Answer]

// Library is a way to reach a lock server.
type Library string

// The libraries.
const (
	WeftClient     Library = "weft"
	WeftHTTP       Library = "weft-http"
	Rueidis        Library = "rueidis"
	RedsyncGoRedis Library = "redsync"
	RedsyncRueidis Library = "redsync-rueidis"

	EtcdTransactions Library = "etcd"
	EtcdMutex        Library = "etcd-mutex"
)

// Target is a server and how to reach it.
type Target struct {
	Library        Library
	Address, Token string
	Tuning
}

// Tuning is the settings of a peer's library that decide its speed.
type Tuning struct {
	// Multiplex is the binary logarithm of the number of connections.
	Multiplex  int
	FlushDelay time.Duration
	// RetryDelay is the mean pause of redsync after a refusal.
	RetryDelay time.Duration
}

// Order is one piece of work: Fill if that is set, or else cycles of lock and unlock.
type Order struct {
	Target
	Callers int
	Length  time.Duration
	// Contended makes all callers want one key. Otherwise each cycle has a new key.
	Contended bool
	// List pages through Weft's table meanwhile, on a second connection.
	List bool
	Fill *Fill
}

// Answer is what an order achieved.
type Answer struct {
	Cycles int64
	// HandOffs counts the grants of a contended key to another caller than its last holder.
	HandOffs int64
	Listed   int64
	contest.Timing
}

// library is a connected client.
type library interface {
	// caller returns the cycle of one goroutine.
	caller(context.Context) (cycle, error)
	Close() error
}

// cycle locks the key with this ID, calls held, and unlocks.
type cycle func(id string, held func()) error

// Every key is name, ID, part.
const (
	lockName = "orders"
	lockPart = "head"
)

// leaseTime is Weft's default, and what the peers' locks get.
const leaseTime = 10 * time.Second

type agent struct {
	target  Target
	library library
	lister  *lister
	nextID  int64
}

// Command returns the subcommand.
func Command() *cobra.Command {
	return &cobra.Command{Use: CommandName, Args: cobra.MaximumNArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
		a := agent{nextID: MaxFill}
		return rig.Profiled(args, func() error {
			return rig.Obey(func(order Order) (Answer, error) { return a.do(cmd.Context(), order) })
		})
	}}
}

func (a *agent) do(ctx context.Context, order Order) (answer Answer, err error) {
	if order.Fill != nil {
		return order.Fill.run(ctx, order.Target)
	}
	if err := a.connect(ctx, order); err != nil {
		return answer, err
	}
	if !order.List {
		return a.cycles(ctx, order)
	}
	if a.lister == nil {
		if a.lister, err = newLister(ctx, order.Target); err != nil {
			return answer, err
		}
	}
	stop := a.lister.start(ctx)
	answer, err = a.cycles(ctx, order)
	listed, listErr := stop()
	answer.Listed = listed
	return answer, errors.Join(err, listErr)
}

// connect keeps the connections of the last order if its target was the same.
func (a *agent) connect(ctx context.Context, order Order) (err error) {
	if a.library != nil {
		if a.target == order.Target {
			return nil
		}
		if err := a.library.Close(); err != nil {
			return err
		}
	}
	switch a.target = order.Target; order.Library {
	case WeftClient:
		a.library, err = dialWeft(ctx, order.Target)
	case WeftHTTP:
		a.library = newWeftHTTP(order)
	case Rueidis:
		a.library, err = dialRueidis(ctx, order.Target)
	case RedsyncGoRedis, RedsyncRueidis:
		a.library, err = dialRedsync(order)
	case EtcdTransactions, EtcdMutex:
		a.library, err = dialEtcd(ctx, order.Target)
	default:
		err = fmt.Errorf("there is no library %q", order.Library)
	}
	return err
}
