package testenv

import (
	"crypto/rand"
	"net"
	"strings"
	"testing"
	"time"
)

// NotifySocket stands in for systemd's $NOTIFY_SOCKET.
type NotifySocket struct {
	Address string
	tb      testing.TB
	conn    *net.UnixConn
	heard   chan string
}

// ListenForNotifications opens a socket that every user can write to.
func ListenForNotifications(tb testing.TB) *NotifySocket {
	tb.Helper()
	s := &NotifySocket{Address: "@weft-test-" + rand.Text(), tb: tb, heard: make(chan string, 1<<16)}
	s.conn = Must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: s.Address}))
	tb.Cleanup(func() { s.conn.Close() })
	go func() { // at once, since a sender waits for room
		for buffer := make([]byte, 4096); ; {
			size, err := s.conn.Read(buffer)
			if err != nil {
				return
			}
			s.heard <- string(buffer[:size]) + "\n"
		}
	}()
	return s
}

// Until returns the messages up to and with the next one that has a text. Each line of them has its ending.
func (s *NotifySocket) Until(text string) string {
	s.tb.Helper()
	var all strings.Builder
	for late := time.After(Patience); ; {
		select {
		case message := <-s.heard:
			if all.WriteString(message); strings.Contains(message, text) {
				return all.String()
			}
		case <-late:
			s.tb.Fatalf("waited %v for %q, after:\n%.2000s", Patience, text, all.String())
		}
	}
}

// SoFar returns the messages that were sent before the call, and that Until has not returned.
func (s *NotifySocket) SoFar() string {
	s.tb.Helper()
	const mark = "MARK"
	Must(s.conn.WriteTo([]byte(mark), s.conn.LocalAddr()))
	return strings.TrimSuffix(s.Until(mark), mark+"\n")
}
