package client

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/weft/weft/internal/rawsocket"
	"github.com/weft/weft/protocol"
)

const (
	tlsScheme = "tls://"
	// portBufferSize lets one read take the answers to many calls of a few KiB.
	portBufferSize = 128 << 10
)

// connect opens a connection to a function port that takes calls.
func (p *Pool) connect(e *endpoint) (*portConn, *portFault) {
	ctx, cancel := context.WithTimeout(p.life, p.options.MaxSilence)
	defer cancel()
	address, secure := strings.CutPrefix(e.address, tlsScheme)
	socket, err := p.options.Dial(ctx, address)
	if err != nil {
		return nil, faultOf(e.address, err)
	}
	c := &portConn{pool: p, endpoint: e, socket: socket, stream: rawsocket.Wrap(socket, nil), secure: secure || p.options.TLS != nil,
		streams: []*portCall{nil}, portOutput: portOutput{share: minShare}}
	if c.secure {
		config := &tls.Config{MinVersion: tls.VersionTLS12}
		if p.options.TLS != nil {
			config = p.options.TLS.Clone()
		}
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(address)
		}
		c.stream = tls.Client(c.stream, config)
	}
	c.reader = bufio.NewReaderSize(listening{c}, portBufferSize)
	interrupt := context.AfterFunc(ctx, func() { socket.Close() })
	var fault *portFault
	switch err := c.greet(); {
	case !interrupt():
		fault = unavailablePort("%s does not answer", e.address)
	case err != nil:
		fault = faultOf(e.address, err)
	default:
		fault = c.unfit(c.server)
	}
	if fault != nil {
		socket.Close()
		return nil, fault
	}
	return c, nil
}

func (c *portConn) greet() error {
	var nonce protocol.Nonce
	rand.Read(nonce[:])
	reader := protocol.NewReader(byteByByte{c.reader})
	token, err := c.pool.options.Tokens()
	if err != nil {
		return err
	}
	if err := protocol.Greet(reader, c.stream, token.CallKey(), nonce); err != nil {
		return err
	}
	frame, err := reader.ReadKnown()
	switch {
	case err != nil:
		return err
	case frame.Type == protocol.TypeCallServer:
		return c.server.Decode(frame.Payload)
	case frame.Type == protocol.TypeFatal:
		return fatalError(frame)
	}
	return protocol.Errorf(ErrInvalid, "this is not a function port")
}

// byteByByte keeps the handshake's reader from taking frames that come after it.
type byteByByte struct{ source io.Reader }

func (b byteByByte) Read(into []byte) (int, error) { return b.source.Read(into[:min(len(into), 1)]) }

func fatalError(frame protocol.Frame) error {
	var fatal protocol.Reply
	if err := fatal.Decode(frame); err != nil {
		return err
	}
	return fatal.Err
}

// unfit says why an instance that describes itself so is to get no calls.
func (c *portConn) unfit(server protocol.CallServer) *portFault {
	address, expected := c.endpoint.address, c.pool.options.System
	switch {
	case expected != "" && !strings.EqualFold(server.System, expected):
		return &portFault{CallError: wrongSystem(address, server.System, expected), lasting: true}
	case server.State == protocol.CallsOpen:
		return nil
	case server.State == protocol.CallsMoving:
		return unavailablePort("the instance %s at %s is restarting", server.Instance, address)
	case server.State == protocol.CallsVacant:
		return unavailablePort("the instance %s at %s has no running worker", server.Instance, address)
	}
	fault := unavailablePort("the instance %s at %s is drained or stopping", server.Instance, address)
	fault.drained = true
	return fault
}

func wrongSystem(address, reached, expected string) *CallError {
	return protocol.NotRun(ErrCallUnknown, "%s belongs to the system %s, not %s", address, reached, expected)
}

// The standard ports are one of these and the instance's number.
const centralPorts, functionPorts = "32", "33"

// withPortHint is for a token that was refused at an unusual port. Central services and
// function ports have the same handshake with different keys, so each refuses a good token meant for the other.
func withPortHint(err error, address, expected string) error {
	port := address[strings.LastIndexByte(address, ':')+1:]
	usual := len(port) == len("32NN") && strings.HasPrefix(port, expected) || strings.HasPrefix(address, "unix:")
	if usual || !errors.Is(err, ErrUnauthorized) {
		return err
	}
	return fmt.Errorf("%w; if the token is good, check the port: central services are at 32NN, and function ports at 33NN", err)
}

func faultOf(address string, err error) *portFault {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	unresolved, _ := errors.AsType[*net.DNSError](err)
	reason := ErrCallUnavailable
	if untrusted || errors.Is(err, ErrUnauthorized) || errors.Is(err, ErrForbidden) {
		reason = ErrCallForbidden
	}
	return &portFault{
		CallError: protocol.NotRun(reason, "cannot connect to %s: %v", address, withPortHint(err, address, functionPorts)),
		lasting:   untrusted || notTLS || unresolved != nil && unresolved.IsNotFound || refused(err) && !errors.Is(err, ErrLimit),
	}
}
