package daemonhost

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/internal/framepipe"
	"github.com/weft/weft/protocol"
)

// mostFarewells bounds the goroutines that leaving starts at a time.
const mostFarewells = 1024

var errLeaving = errors.New("the worker is stopping; the event will run again")

// Leave gives every daemon its farewell, once its running event has returned, and waits until
// central services have taken them back. Half the time that ctx allows is for the running events.
func (h *Host) Leave(ctx context.Context, farewell protocol.DaemonEventKind) {
	if deadline, ok := ctx.Deadline(); ok {
		defer time.AfterFunc(time.Until(deadline)/2, h.cancelEvents).Stop()
	}
	defer context.AfterFunc(ctx, func() { h.locked(func() {}) })()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	await := func(done func() bool) {
		for !done() && ctx.Err() == nil {
			h.changed.Wait()
		}
	}
	if h.farewell = farewell; h.link != nil {
		h.describe()
	}
	h.crew.dismiss()
	for _, id := range slices.Collect(maps.Keys(h.seats)) {
		await(func() bool { return h.working < mostFarewells })
		if s := h.seats[id]; s != nil && ctx.Err() == nil {
			s.wake()
		}
	}
	// Runs that central services opened before they knew are closed in another round.
	for opened := -1; opened != h.opened && ctx.Err() == nil; {
		await(func() bool { return h.working == 0 })
		link := h.link
		if link == nil {
			return
		}
		opened, h.synced = h.opened, false
		h.sprint.send(link, framepipe.Raw(protocol.AppendDaemonSignal(nil, protocol.TypeDaemonSync)))
		await(func() bool { return h.synced || h.link != link })
	}
}

func (h *Host) cancelEvents() {
	h.locked(func() {
		for _, s := range h.seats {
			if s.turn != nil && s.turn.Event.Kind != h.farewell {
				s.turn.cancel(errLeaving)
			}
		}
	})
}
