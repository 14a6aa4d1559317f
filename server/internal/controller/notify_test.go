package controller

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/config"
)

func TestNotifierSaysEachThingOnce(t *testing.T) {
	began := time.Now()
	n := notifier{since: began}
	for _, step := range []struct {
		at     time.Duration
		phase  phase
		status string
		want   string
	}{
		{time.Second, phaseStarting, "a", "STATUS=a\nEXTEND_TIMEOUT_USEC=9000000"},
		{11 * time.Second, phaseStarting, "a", ""},
		{12 * time.Second, phaseReady, "a", "READY=1"},
		{13 * time.Second, phaseStarting, "panic\nMAINPID=1\x00\xff", "STATUS=panic MAINPID=1 ?"},
		{14 * time.Second, phaseReady, "a", "STATUS=a"},
		{time.Hour, phaseStopping, "a", "STOPPING=1\nEXTEND_TIMEOUT_USEC=5000000"},
		{time.Hour + 4*time.Second, phaseStopping, "a", "EXTEND_TIMEOUT_USEC=1000000"},
		{time.Hour + 6*time.Second, phaseStopping, "a", ""},
	} {
		look := progress{phase: step.phase, status: step.status, longestStart: 10 * time.Second, longestStop: 5 * time.Second}
		if got := n.message(look, began.Add(step.at)); got != step.want {
			t.Errorf("at %v: got %q, want %q", step.at, got, step.want)
		}
	}
}

func TestStuckControllerStarvesTheWatchdog(t *testing.T) {
	const ping = "WATCHDOG=1"
	systemd := testenv.ListenForNotifications(t)
	t.Setenv(envNotifySocket, systemd.Address)
	t.Setenv("WATCHDOG_USEC", "4000")
	t.Setenv("WATCHDOG_PID", "")
	c := newController(Options{Config: config.Default(), Parts: CentralOnly, Stdout: io.Discard, Stderr: io.Discard})
	defer c.output.close()
	defer c.notifySystemd()()
	systemd.Until(ping)
	c.reading(func() {
		systemd.SoFar()
		<-time.After(50 * time.Millisecond)                           // a stall of the test can hide a fault, but cannot make one
		if pings := strings.Count(systemd.SoFar(), ping); pings > 1 { // one may have been on its way
			t.Errorf("%d pings while nothing could be supervised", pings)
		}
	})
	systemd.Until(ping)
}
