package controller

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/weft/weft/protocol"
)

const (
	// maxAgentChecks is how many checks are answered at a time. HAProxy makes one for each server line.
	maxAgentChecks = 256
	agentTimeout   = time.Second
	// maxAgentInput bounds what is read of HAProxy's agent-send.
	maxAgentInput = 4096
)

// agentLine is the answer to HAProxy's agent check. HAProxy changes only what a line
// names, and "up" does not cancel "drain", so a line that brings a server back names both.
func agentLine(state State, drained bool, load uint32) string {
	switch {
	case state == StateStopped:
		return "stopped #the instance is stopped\n"
	case state == StateStarting:
		return "down #no worker is running\n"
	case state == StateEmpty:
		return "down #the instance has no application\n"
	case state == StateBehind:
		return "down #the instance is catching up with its system\n"
	case drained || state == StateStopping:
		return "drain up\n"
	}
	free := protocol.FullLoad - min(load, protocol.FullLoad)
	return fmt.Sprintf("ready up %d%%\n", max(1, (100*free+protocol.FullLoad-1)/protocol.FullLoad)) // 0% would drain it
}

// serveAgent answers agent checks until the listener is closed.
func (c *controller) serveAgent(listener net.Listener) {
	c.reading(func() { c.agentAddress = listener.Addr().String() })
	c.log.Info("answering agent checks", "at", listener.Addr().String())
	for busy := make(chan struct{}, maxAgentChecks); ; {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(agentTimeout) // out of descriptors
			continue
		}
		select {
		case busy <- struct{}{}:
			go func() {
				c.answerAgent(socket.(*net.TCPConn))
				<-busy
			}()
		default:
			socket.Close()
		}
	}
}

func (c *controller) answerAgent(socket *net.TCPConn) {
	defer socket.Close()
	var line string
	c.reading(func() { line = agentLine(c.instanceState(), c.saved.drained, c.load) })
	_ = socket.SetDeadline(time.Now().Add(agentTimeout)) // fails only on a closed socket
	if _, err := io.WriteString(socket, line); err == nil && socket.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, socket, maxAgentInput) // closing with input unread would reset the connection
	}
}
