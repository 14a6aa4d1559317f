package client

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weft/weft/internal/balance"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
)

const (
	maxEndpointConns = 8
	// dialGrace is how long a call waits for a new connection before it turns to another endpoint.
	dialGrace  = 100 * time.Millisecond
	firstProbe = 10 * time.Millisecond
	lastProbe  = time.Second
	// maxPenalty bounds the round trip that a failure counts as, unless it really took longer.
	maxPenalty = time.Second
)

// endpoint is one address of a pool, whose mutex guards it.
type endpoint struct {
	pool    *Pool
	address string
	member  bool
	server  protocol.CallServer // as last heard
	conns   []*portConn         // that have not been retired

	dialling  bool // a goroutine connects, or probes
	dialBegan time.Duration
	reserved  bool          // that connection counts in Pool.connections
	fault     *portFault    // why it has left the pool; it then has no conns
	wanted    time.Duration // until when a detour may lead here

	active  int // calls in flight or waiting for it, and holds
	holds   int
	calls   uint64
	average balance.Average
}

// portFault is why an endpoint takes no calls.
type portFault struct {
	*CallError
	lasting bool // waiting would not help
	drained bool
}

func unavailablePort(format string, args ...any) *portFault {
	return &portFault{CallError: protocol.NotRun(ErrCallUnavailable, format, args...)}
}

func (p *Pool) endpointAt(address string) *endpoint {
	e := p.endpoints[address]
	if e == nil {
		e = &endpoint{pool: p, address: address}
		p.endpoints[address] = e
	}
	return e
}

func (e *endpoint) needed() bool {
	return !e.pool.closed && (e.member || e.active > 0 || e.pool.now() < e.wanted)
}

// dismiss closes the connections of a former member as they fall idle.
func (e *endpoint) dismiss() {
	if e.holds == 0 {
		e.retireAll()
	}
	e.forgetIfUnused()
}

func (e *endpoint) retireAll() {
	for len(e.conns) > 0 {
		e.conns[0].retire()
	}
}

func (e *endpoint) forgetIfUnused() {
	if !e.needed() && !e.dialling && len(e.conns) == 0 && e.pool.endpoints[e.address] == e {
		delete(e.pool.endpoints, e.address)
	}
}

// trouble says why the endpoint is out of the pool, if it is.
func (e *endpoint) trouble() *CallError {
	switch {
	case e.fault != nil:
		return e.fault.CallError
	case len(e.conns) > 0 && !slices.ContainsFunc(e.conns, func(c *portConn) bool { return !c.suspect }),
		len(e.conns) == 0 && e.dialling && e.pool.now()-e.dialBegan >= dialGrace:
		return protocol.NotRun(ErrCallUnavailable, "%s does not answer", e.address)
	}
	return nil
}

// mayServe reports whether it takes calls, or might after a wait.
func (e *endpoint) mayServe() bool { return e.fault == nil || !e.fault.lasting }

// conn returns the connection for a call, if one has room. An instance's name narrows the choice.
func (e *endpoint) conn(instance string) (best *portConn) {
	for _, c := range e.conns {
		switch {
		case !c.hasRoom() || instance != "" && c.server.Instance != instance:
		case !c.crowded():
			return c // always the first, so that writes are shared and the others can fall idle
		case best == nil || c.calls < best.calls:
			best = c
		}
	}
	return best
}

// available reports whether a call could be sent now or in a moment.
func (e *endpoint) available() bool {
	switch p := e.pool; {
	case e.fault != nil:
		return false
	case len(e.conns) > 0:
		return e.conn("") != nil
	case e.dialling:
		return p.now()-e.dialBegan < dialGrace
	default:
		return p.connections < p.options.MaxConnections
	}
}

// grow opens the first connection, or another if that leaves a place for each member's first.
func (e *endpoint) grow() {
	p := e.pool
	if e.dialling || len(e.conns) >= maxEndpointConns {
		return
	}
	room := p.options.MaxConnections - p.connections
	if len(e.conns) > 0 {
		for _, member := range p.members {
			if len(member.conns) == 0 && !member.reserved {
				room--
			}
		}
	}
	if room > 0 {
		p.connections++
		e.reserved = true
		e.startDialling(0)
	}
}

// leave takes the endpoint out of the pool until a probe succeeds.
func (e *endpoint) leave(fault *portFault) {
	e.retireAll()
	if e.fault = fault; !e.dialling && e.needed() {
		e.startDialling(firstProbe)
	}
}

func (e *endpoint) startDialling(pause time.Duration) {
	p := e.pool
	e.dialling, e.dialBegan = true, p.now()
	p.running.Go(func() {
		for {
			if !waits.Sleep(p.life, pause-rand.N(pause/2+1)) {
				return
			}
			if !e.dialled(p.connect(e)) {
				return
			}
			pause = min(max(2*pause, firstProbe), lastProbe)
		}
	})
}

// dialled takes in the outcome of one attempt to connect, and reports whether to make another.
func (e *endpoint) dialled(c *portConn, fault *portFault) (again bool) {
	p := e.pool
	p.mutex.Lock()
	defer p.mutex.Unlock()
	defer p.notify()
	if e.reserved {
		p.connections--
		e.reserved = false
	}
	if fault == nil {
		e.fault, e.server = nil, c.server
		if e.needed() && p.connections < p.options.MaxConnections && len(e.conns) < maxEndpointConns {
			c.open()
		} else {
			c.socket.Close()
		}
	} else if len(e.conns) == 0 { // or else only a further connection failed, and the others serve on
		e.fault = fault
	}
	e.dialling = fault != nil && e.needed()
	e.forgetIfUnused()
	return e.dialling
}

// measure takes in a call's round trip. A failure counts as slow, or an instance that fails at once would get every call.
func (e *endpoint) measure(took, now time.Duration, failure *CallError) {
	if failure != nil && (failure.Reason != ErrCallUnavailable || len(failure.Elsewhere) > 0) && (!failure.MayHaveRun || failure.Reason == ErrCallBadInput) {
		return // it says nothing of the instance
	}
	if failure != nil {
		for _, member := range e.pool.members {
			took = max(took, min(2*member.average.Value(), maxPenalty))
		}
	}
	e.average.Add(took, now)
}
