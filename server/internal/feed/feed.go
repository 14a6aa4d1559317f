// Package feed is a listener for connections that were accepted elsewhere.
package feed

import (
	"net"
	"sync"
)

// Address is a net.Addr of any text.
type Address string

// Network implements net.Addr.
func (Address) Network() string { return "feed" }

func (a Address) String() string { return string(a) }

// Listener accepts what it is offered.
type Listener struct {
	address net.Addr
	offered chan net.Conn
	closed  chan struct{}
	end     func()
}

// New returns a listener that gives an address as its own.
func New(address net.Addr) *Listener {
	l := &Listener{address: address, offered: make(chan net.Conn), closed: make(chan struct{})}
	l.end = sync.OnceFunc(func() { close(l.closed) })
	return l
}

// Offer waits until a connection is accepted, and closes it if the listener closes first.
func (l *Listener) Offer(conn net.Conn) {
	select {
	case l.offered <- conn:
	case <-l.closed:
		conn.Close()
	}
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.offered:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (l *Listener) Close() error {
	l.end()
	return nil
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return l.address }
