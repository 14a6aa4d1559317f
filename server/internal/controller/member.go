package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/statedir"
)

const (
	// quietWait is how long central services may be away before the operator is told.
	quietWait = time.Second
	// joinAttempt bounds one try, after which the reason for its failure is known.
	joinAttempt = 5 * time.Second
	rejoinPause = time.Second
	// predecessorWait outlasts the lease of a controller that has crashed.
	predecessorWait = 2 * protocol.DefaultTTL
	predecessorPoll = 100 * time.Millisecond
	leaveTimeout    = time.Second
)

// seat is the controller's place among the members.
type seat struct {
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	// mu is taken before the controller's, and keeps reports in order.
	mu         sync.Mutex
	client     *client.Client
	membership *client.Membership
	reported   []byte
}

func (s *seat) connection() *client.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.client
}

// startJoining makes the instance a member, and keeps it one. The channel says why "weft instance" could not join at first.
func (c *controller) startJoining() <-chan error {
	refused := make(chan error, 1)
	c.seat.running.Go(func() {
		if c.central == nil {
			if err := c.joinFirst(); err != nil {
				refused <- err
				waits.Sleep(c.seat.life, rejoinPause) // only an instance that has started from its local copy goes on
			}
		}
		c.stayJoined()
	})
	return refused
}

func (c *controller) joinFirst() error {
	timeout := time.Duration(c.config.Instance.JoinTimeout)
	ctx, cancel := context.WithTimeout(c.seat.life, timeout)
	defer cancel()
	defer context.AfterFunc(c.stopAsked, cancel)()
	var cause error
	for patience := quietWait; ; patience = joinAttempt {
		err := c.tryToJoin(ctx, patience)
		switch {
		case err == nil || c.stopAsked.Err() != nil:
			return nil
		case !transient(err):
			return fmt.Errorf("cannot join the system at %s: %w", c.config.Instance.Central, err)
		case ctx.Err() != nil:
			return fmt.Errorf("gave up on %s after %v (instance.join_timeout): %w; start them with weft central, on an address that this host can reach",
				c.config.Instance.Central, timeout, reasonOf(cmp.Or(cause, err)))
		case cause == nil:
			c.log.Warn("waiting for central services", "at", c.config.Instance.Central, "up_to", timeout, "reason", reasonOf(err))
		}
		cause = err
		waits.Sleep(ctx, predecessorPoll)
	}
}

func (c *controller) tryToJoin(ctx context.Context, patience time.Duration) error {
	route, err := c.connect(ctx, patience)
	if err != nil {
		return err
	}
	c.locked(func() {
		if c.functionAddress == "" {
			err = c.settleAddresses(route)
		}
	})
	if err == nil && c.central == nil {
		err = c.learnSystem(ctx)
	}
	if err != nil {
		return err
	}
	return c.join(ctx)
}

func transient(err error) bool {
	return slices.ContainsFunc([]error{client.ErrUnavailable, client.ErrLeaseEnded, client.ErrCallUnavailable, client.ErrCallLost, context.DeadlineExceeded, context.Canceled},
		func(kind error) bool { return errors.Is(err, kind) })
}

// reasonOf leaves out that a context has ended.
func reasonOf(err error) error {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal
	}
	return err
}

// connect opens the connection, unless there is one, and returns the address that it came from.
func (c *controller) connect(ctx context.Context, patience time.Duration) (netip.Addr, error) {
	if c.seat.connection() == nil {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		connection, err := c.access.dial(ctx, client.WithDialer(func(ctx context.Context, address string) (net.Conn, error) {
			socket, err := statedir.DialAddress(ctx, address)
			if err == nil && strings.Contains(c.access.address, address) { // the way to a leader would differ from start to start
				c.route.Store(new(hostOf(socket.LocalAddr().String())))
			}
			return socket, err
		}))
		if err != nil {
			return netip.Addr{}, err
		}
		c.seat.mu.Lock()
		c.seat.client = connection
		c.seat.mu.Unlock()
	}
	return *c.route.Load(), nil
}

func (c *controller) learnSystem(ctx context.Context) error {
	logon, err := c.seat.connection().Logon(ctx, protocol.PublicGroup)
	if err != nil {
		return err
	}
	if wanted := c.config.System; wanted != "" && wanted != logon.System {
		return fmt.Errorf("it is the system %s, not %s; correct --central or --system", logon.System, wanted)
	}
	c.locked(func() { c.system = logon.System })
	return nil
}

// join takes the instance's name. It waits only for a predecessor in the same directory, which is dead because we hold the claim.
func (c *controller) join(ctx context.Context) error {
	connection := c.seat.connection()
	for giveUp := time.Now().Add(predecessorWait); ; waits.Sleep(ctx, predecessorPoll) {
		var member protocol.Member
		var system string
		c.reading(func() { member, system = c.describe(), c.system })
		membership, err := connection.Join(ctx, member, client.JoinOptions{Functions: c.functions(), Pushed: c.pushed})
		if err == nil {
			c.seat.mu.Lock()
			c.seat.membership, c.seat.reported = membership, nil
			c.seat.mu.Unlock()
			c.log.Info("joined", "system", system, "instance", c.instance, "function_address", member.FunctionAddress)
			c.report()
			return nil
		}
		if !errors.Is(err, client.ErrConflict) {
			return err
		}
		ours, askErr := client.CallJSON[bool](ctx, connection.Central(), functionSucceed, succession{Instance: c.instance, Directory: c.saved.id})
		if askErr != nil {
			return askErr
		} else if !ours || time.Now().After(giveUp) {
			return fmt.Errorf("%w; stop that instance, or give this one another --number or --instance", err)
		}
	}
}

// stayJoined runs until the controller leaves. The client itself rides out restarts
// and lost leases, so this has work only at first and after a refusal.
func (c *controller) stayJoined() {
	life := c.seat.life
	if c.central != nil {
		c.await(func() bool { return c.central.served || c.stopping })
	}
	follow := sync.OnceFunc(func() { c.seat.running.Go(c.followMembers) })
	for ; life.Err() == nil; waits.Sleep(life, rejoinPause) {
		var err error
		if c.seat.membership == nil { // only this goroutine changes it
			err = c.tryToJoin(life, joinAttempt)
		}
		if err == nil {
			follow()
			select {
			case <-c.seat.membership.Done():
			case <-life.Done():
				return
			}
			c.seat.mu.Lock()
			err, c.seat.membership = c.seat.membership.Err(), nil
			c.seat.mu.Unlock()
		}
		if life.Err() == nil {
			c.reading(func() { c.complain(err) })
		}
	}
}

// checkAbsence tells the operator of a connection that stays away for longer than a restart, and of its return.
func (c *controller) checkAbsence() {
	c.seat.mu.Lock()
	defer c.seat.mu.Unlock()
	if c.seat.membership == nil || c.seat.membership.Err() != nil {
		return
	}
	length, err := c.seat.client.Absence()
	c.reading(func() {
		if err != nil && length > 2*quietWait {
			c.complain(err)
		} else if err == nil && c.problem != "" {
			c.problem = ""
			c.log.Info("the instance is in touch with its system again")
		}
	})
}

// complain logs once for central services that are away, whose errors vary, and once for each refusal.
func (c *controller) complain(err error) {
	const consequence = "is out of touch with its system, and learns of no new instance or token"
	_, refused := errors.AsType[*client.Error](err)
	problem := consequence + ": " + reasonOf(err).Error()
	if c.problem == "" || refused && !transient(err) && problem != c.problem {
		c.log.Warn("the instance "+consequence+"; it serves on and keeps trying", "reason", reasonOf(err))
	}
	c.problem = problem
}

// leave tells the members of a clean stop, if central services can be told at once.
func (c *controller) leave(reachable bool) {
	c.seat.end()
	c.seat.running.Wait()
	c.report()
	if membership := c.seat.membership; membership != nil && reachable {
		ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
		defer cancel()
		_ = membership.Leave(ctx) // the members then see a failure
	}
	if connection := c.seat.connection(); connection != nil {
		connection.Close()
	}
}
