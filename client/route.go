package client

import (
	"context"
	"sync/atomic"
	"time"
)

// In a cluster another member can take over, so the client looks for silence more closely.
const (
	pulse = 250 * time.Millisecond
	// silentPulses without a frame, while a renewal is in flight, end the link.
	silentPulses = 3
)

// route is the way to central services that the lease's connection has found. The client's other
// connections follow it. The client's mutex guards the fields up to unreached.
type route struct {
	address     string   // of the latest link
	members     []string // of a cluster
	fellSilent  bool     // the latest link
	reconnected chan struct{}
	tethers     map[*tether]struct{}

	unreached   string // a leader's address; only the goroutine that connects uses it
	unreachedAt time.Time

	asked atomic.Bool // another connection has sent something since the last pulse
}

// tether ties one of the other connections to the route.
type tether struct {
	context.Context // ends when the connection leads the wrong way
	address         string
	reconnected     <-chan struct{} // closed when the lease has its next link

	client *Client
	cut    context.CancelFunc
	term   atomic.Uint64 // of the leader that it has reached
}

func (r *route) inCluster() bool { return len(r.members) > 1 }

// follow returns the way for one connection, which the caller must release.
func (c *Client) follow(ctx context.Context) *tether {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	t := &tether{address: c.address, reconnected: c.reconnected, client: c}
	t.Context, t.cut = context.WithCancel(ctx)
	c.tethers[t] = struct{}{}
	return t
}

// connect makes a connection, on which open then asks for its service.
func (t *tether) connect(open func(*link) error) error {
	silence := t.client.silence()
	l, err := t.client.greet(t, t.address, silence)
	if err != nil {
		return err
	}
	t.term.Store(l.cluster.Term)
	ctx, cancel := context.WithTimeout(t, silence)
	defer cancel()
	return l.within(ctx, func() error { return open(l) })
}

func (t *tether) release() {
	t.cut()
	t.client.mutex.Lock()
	defer t.client.mutex.Unlock()
	delete(t.client.tethers, t)
}

// noteAsked has the next pulse check that central services still answer.
func (r *route) noteAsked() {
	if !r.asked.Load() {
		r.asked.Store(true)
	}
}

// reroute ends the connections that lead elsewhere than a new link, or to an earlier leader. It needs the mutex.
func (r *route) reroute(l *link) {
	r.address, r.members, r.fellSilent = l.address, l.cluster.Members, false
	for t := range r.tethers {
		if t.address != l.address || t.term.Load() < l.cluster.Term {
			t.cut()
		}
	}
	close(r.reconnected)
	r.reconnected = make(chan struct{})
}

// feelPulse reports whether a renewal should go out now, and ends a link that has fallen silent. It needs the mutex.
// It counts pulses, not time, so that a pause of this process is not taken for silence.
func (c *Client) feelPulse(l *link) (probe bool) {
	heard, asked := l.heard, c.asked.Swap(false)
	if l.heard = false; heard || c.renewal.seq == 0 {
		l.quietPulses = 0
	} else if l.quietPulses++; l.quietPulses >= silentPulses {
		c.fellSilent = true
		l.socket.Close()
	}
	return asked || c.active > 0
}
