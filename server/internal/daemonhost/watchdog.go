package daemonhost

import "time"

// watchdog has one timer for all running events, which nearly all return long before it fires.
// The host's mutex guards it.
type watchdog struct {
	deadlines map[*seat]time.Time
	timer     *time.Timer
	due       time.Time // of timer; zero if it is not set
}

func (h *Host) watch(s *seat, deadline time.Time) {
	h.watchdog.deadlines[s] = deadline
	h.arm(deadline)
}

func (h *Host) unwatch(s *seat) { delete(h.watchdog.deadlines, s) }

func (h *Host) arm(deadline time.Time) {
	w := &h.watchdog
	if !w.due.IsZero() && !deadline.Before(w.due) {
		return
	}
	if w.due = deadline; w.timer == nil {
		w.timer = time.AfterFunc(time.Until(deadline), h.checkDeadlines)
	} else {
		w.timer.Reset(time.Until(deadline))
	}
}

func (h *Host) checkDeadlines() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	now := time.Now()
	h.watchdog.due = time.Time{}
	for s, deadline := range h.watchdog.deadlines {
		if deadline.After(now) {
			h.arm(deadline)
		} else if h.unwatch(s); s.turn.expired {
			go s.giveUp(s.turn)
		} else {
			go s.expire(s.turn)
		}
	}
}
