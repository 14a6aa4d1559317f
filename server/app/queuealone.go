package app

import (
	"context"
	"errors"
	"log"
	"net/http"
	"time"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/routing"
	"github.com/weft/weft/server/internal/schedule"
)

// queueTick is how precisely a program that was started alone keeps a queue's longest wait.
const queueTick = 100 * time.Millisecond

var errQueueTimeout = errors.New("the request ran for longer than the timeout of its queue")

// withQueues makes the ICM's decisions in a program that has none. It leaves the handler of one without queues as it is.
func withQueues(handler http.Handler) http.Handler {
	declared := queues.declarations()
	if len(declared) == 0 {
		return handler
	}
	began := time.Now()
	scheduler := schedule.New(schedule.Options{
		Length: schedule.DefaultLength, Wait: schedule.DefaultWait,
		Now:    func() time.Duration { return time.Since(began) },
		Report: func(queue string, event admission.Event) { log.Printf("weft: the queue %s is %s", queue, event) },
	})
	for i := range declared {
		declared[i].Created = 0 // alone, a queue has all of its slots or has not started
	}
	const unlimited = 1 << 20
	scheduler.Direct([]schedule.Application{{Name: ownQueue, Routes: []routing.Route{{}}}}, nil)
	_ = scheduler.Add(schedule.Worker{App: ownQueue, Slots: unlimited, Queues: declared}) // checked at registration
	plan := scheduler.Plan()
	handler = WithLocks(handler)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		place, err := plan.Request(nil, []byte(r.URL.EscapedPath()), []byte(r.Host), 0)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		v := visit{place: place}
		if v.awaitSlot(r.Context()); v.slot == nil {
			turnDown(w, v.refusal)
			return
		}
		defer v.slot.Release()
		if waited := v.decided != nil; waited && r.Context().Err() != nil { // its client left as the slot came
			turnDown(w, admission.Expired)
			return
		}
		if place.Timeout > 0 {
			ctx, cancel := context.WithTimeoutCause(r.Context(), place.Timeout, errQueueTimeout)
			defer cancel()
			defer v.report(ctx)
			r = r.WithContext(ctx)
		}
		handler.ServeHTTP(w, r)
	})
}

func turnDown(w http.ResponseWriter, refusal admission.Refusal) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, refusal.String(), http.StatusServiceUnavailable)
}

// visit is one request's way through a queue.
type visit struct {
	place   *schedule.Place
	ticket  admission.Ticket
	decided chan struct{}
	slot    *admission.Offer
	refusal admission.Refusal
}

func (v *visit) Granted(slot *admission.Offer) {
	v.slot = slot
	close(v.decided)
}

func (v *visit) Refused(refusal admission.Refusal) {
	v.refusal = refusal
	close(v.decided)
}

func (v *visit) awaitSlot(ctx context.Context) {
	lane := v.place.Lane
	if v.slot = lane.Take(0); v.slot != nil {
		return
	}
	v.decided = make(chan struct{})
	if refusal := lane.Enter(&v.ticket, v, v.place.Priority("")); refusal != admission.Admitted {
		v.Refused(refusal)
	}
	for ticks := time.Tick(queueTick); ; {
		select {
		case <-v.decided:
			return
		case <-ticks:
			v.place.Queue.Tick()
		case <-ctx.Done():
			if lane.Leave(&v.ticket) {
				v.refusal = admission.Expired
			}
			return
		}
	}
}

func (v *visit) report(ctx context.Context) {
	if errors.Is(context.Cause(ctx), errQueueTimeout) {
		v.place.Queue.TimedOut()
	} else if ctx.Err() == nil {
		v.place.Queue.Succeeded(&v.ticket)
	}
}
