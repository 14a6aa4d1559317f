package controller

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/weft/weft/protocol"
)

// This file tells systemd how the controller is doing.

const (
	envNotifySocket = "NOTIFY_SOCKET"
	// A start is looked at often, since other units wait for it.
	startingNotifyPeriod = 50 * time.Millisecond
	notifyPeriod         = time.Second
	// phaseMargin covers the short, fixed waits of a start or a stop.
	phaseMargin = time.Minute
	// maxStatus leaves room in systemd's 4 KiB for the rest of a message.
	maxStatus = 1000
)

// inheritedEnvironment is ours, less what would have a child speak to systemd in our place.
func inheritedEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == envNotifySocket || name == "WATCHDOG_USEC" || name == "WATCHDOG_PID"
	})
}

type phase int

const (
	phaseStarting phase = iota
	phaseReady
	phaseStopping
)

// progress is one look at the controller.
type progress struct {
	phase  phase
	status string
	// longestStart and longestStop are what the configured timeouts add up to.
	longestStart, longestStop time.Duration
}

// notifier turns a series of looks into messages. Its phase only moves forward.
type notifier struct {
	watchdog bool
	phase    phase
	since    time.Time // of the phase
	status   string
}

func (n *notifier) message(p progress, now time.Time) string {
	var lines []string
	if p.phase > n.phase {
		n.phase, n.since = p.phase, now
		lines = append(lines, map[phase]string{phaseReady: daemon.SdNotifyReady, phaseStopping: daemon.SdNotifyStopping}[p.phase])
	}
	if p.status != n.status {
		n.status = p.status
		// A reason can quote a program, whose line ending would begin an assignment.
		oneLine := strings.Join(strings.Fields(strings.ReplaceAll(p.status, "\x00", " ")), " ")
		lines = append(lines, "STATUS="+protocol.Shorten(oneLine, maxStatus))
	}
	// The unit cannot know the timeouts in force. Counting from the phase's beginning still ends one that is stuck.
	longest := map[phase]time.Duration{phaseStarting: p.longestStart, phaseStopping: p.longestStop}[n.phase]
	if left := longest - now.Sub(n.since); left > 0 {
		lines = append(lines, fmt.Sprint("EXTEND_TIMEOUT_USEC=", left.Microseconds()))
	}
	if n.watchdog {
		lines = append(lines, daemon.SdNotifyWatchdog)
	}
	return strings.Join(lines, "\n")
}

// notifySystemd reports in the background, if systemd listens, until end is called.
func (c *controller) notifySystemd() (end func()) {
	if os.Getenv(envNotifySocket) == "" {
		return func() {}
	}
	watchdog, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		c.log.Warn("cannot serve systemd's watchdog", "error", err)
	}
	n := &notifier{watchdog: watchdog > 0, since: time.Now()}
	periods := map[phase]time.Duration{phaseStarting: startingNotifyPeriod, phaseReady: notifyPeriod, phaseStopping: notifyPeriod}
	ending, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for stopAsked, last, failing := c.stopAsked.Done(), false, false; ; {
			// Every step of supervision takes the mutex that progress does, so a stuck controller falls silent.
			if message := n.message(c.progress(), time.Now()); message != "" {
				_, err := daemon.SdNotify(false, message)
				if err != nil && !failing {
					c.log.Warn("cannot notify systemd", "error", err)
				}
				failing = err != nil
			}
			if last {
				return
			}
			period := periods[n.phase]
			if n.watchdog {
				period = min(period, watchdog/4)
			}
			select {
			case <-time.After(period):
			case <-stopAsked:
				stopAsked = nil
			case <-ending:
				last = true
			}
		}
	}()
	return func() {
		close(ending)
		<-ended
	}
}

func (c *controller) progress() (p progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	start, shutdown := c.timeouts.StartTimeout, c.timeouts.ShutdownTimeout
	for _, a := range c.applications {
		start, shutdown = max(start, a.settings().StartTimeout), max(shutdown, a.settings().ShutdownTimeout)
	}
	// Central services, then the ICM and programs, then workers; and the other way round.
	const stages = 3
	p.longestStart = phaseMargin + time.Duration(c.config.Instance.JoinTimeout+c.config.Deploy.StepTimeout+stages*start)
	p.longestStop = phaseMargin + time.Duration(c.front.HTTP.DrainDelay+stages*shutdown)
	switch p.status = c.summary(); {
	case c.stopAsked.Err() != nil:
		p.phase, p.status = phaseStopping, fmt.Sprintf("stopping; processes left: %d", len(c.children))
	case c.hasStarted():
		p.phase = phaseReady
	}
	return p
}

// hasStarted reports whether each process serves or has failed to. Waiting for a broken
// application would have systemd end the others, and with them the way to deploy a cure.
func (c *controller) hasStarted() bool {
	essential := RoleICM
	if c.icm == nil {
		essential = RoleCentral
	}
	return c.begun.Load() && c.countRunning(essential) > 0 && !slices.ContainsFunc(c.children, func(p *child) bool {
		return p.unit.task == nil && !p.unit.served && p.unit.lastFailure == nil
	})
}

// summary is the line in "systemctl status".
func (c *controller) summary() string {
	var parts []string
	if c.central != nil {
		state := "are running"
		if c.countRunning(RoleCentral) == 0 {
			state = "are not running"
		}
		parts = append(parts, "central services "+state)
	}
	if c.icm != nil {
		parts = append(parts, fmt.Sprintf("%s is %s, with %d of %d workers", c.instance, c.instanceState(), c.countRunning(RoleWorker), c.wantedWorkers()))
		if c.saved.drained {
			parts = append(parts, "it is drained")
		}
		if troubles := c.troubles(); troubles != "" {
			parts = append(parts, "it "+troubles)
		}
	}
	for _, u := range c.units() {
		if u.lastFailure != nil && !c.unwanted(u) && (u.current == nil || u.current.state != StateRunning) {
			return strings.Join(append(parts, u.name+" ended: "+u.lastFailure.Reason), "; ")
		}
	}
	return strings.Join(parts, "; ")
}
