package admission

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestRequestsRunByPriorityAndThenInOrder(t *testing.T) {
	b := newBench(t, 1, generous())
	first := b.arrive(Low)
	var waiting []*request
	for _, priority := range []Priority{Low, Normal, High, Normal, High} {
		b.now++
		waiting = append(waiting, b.arrive(priority))
	}
	returned := &request{bench: b}
	b.lane.Return(&returned.ticket, returned)
	for i := range 2 + len(waiting) {
		b.started[i].slot.Release()
	}
	if want := []*request{first, returned, waiting[2], waiting[4], waiting[1], waiting[3], waiting[0]}; !slices.Equal(b.started, want) {
		t.Errorf("got %v, want %v", b.started, want)
	}
}

func TestAFullQueueRefusesTheLowest(t *testing.T) {
	settings := generous()
	settings.Length = 2
	b := newBench(t, 1, settings)
	b.arrive(Normal)
	low, normal := b.arrive(Low), b.arrive(Normal)
	b.expectRefusal(b.arrive(Low), Full)
	high := b.arrive(High)
	b.expectRefusal(low, Full)
	b.expectRefusal(b.arrive(Normal), Full)
	if !normal.waits() || !high.waits() {
		t.Error("a request lost its place to one that is no more important")
	}
}

func TestTheLeastBusyWorkerIsChosen(t *testing.T) {
	b := newBench(t, 4, generous())
	busy, other := b.arrive(Normal).slot, b.Offer(2)
	other.Resize(4)
	b.lane.Use([]*Offer{busy, other})
	if got := b.arrive(Normal).slot; got != other {
		t.Errorf("worker %d was chosen", got.Worker)
	}
}

func TestALaneWithoutSlotsHoldsUpNoOther(t *testing.T) {
	settings := generous()
	settings.Length = 1
	b := newBench(t, 1, settings)
	stuck := b.arriveIn(b.Lane(), High)
	running := b.arrive(Low)
	if running.slot == nil || !stuck.waits() {
		t.Fatal("a request waited although its worker was free")
	}
	running.slot.Release()
	if !stuck.lane.Move(&stuck.ticket, b.lane, High) || stuck.slot == nil {
		t.Error("a request that moved did not take the free slot")
	}
}

func TestARequestPastItsWaitNeverRuns(t *testing.T) {
	b := newBench(t, 1, generous())
	running, late := b.arrive(Normal), b.arrive(Normal)
	b.now += 30 * time.Second
	running.slot.Release()
	b.expectRefusal(late, Expired)
}

func TestHolds(t *testing.T) {
	for hold, want := range map[Hold]struct{ accepts, runs bool }{AtEntrance: {false, true}, AtExit: {true, false}, AtBoth: {false, false}} {
		settings := generous()
		b := newBench(t, 1, settings)
		running, queued := b.arrive(Normal), b.arrive(Normal)
		settings.Hold = hold
		b.Configure(settings)
		running.slot.Release()
		if accepts, runs := b.arrive(High).refusal != Held, queued.slot != nil; accepts != want.accepts || runs != want.runs {
			t.Errorf("held at %s, it accepts: %t, and runs: %t", hold, accepts, runs)
		}
		if b.Configure(generous()); len(b.started) != 2 {
			t.Errorf("after a hold at %s, %d have started", hold, len(b.started))
		}
	}
}

func TestTimeoutsTripAQueueUntilAProbeSucceeds(t *testing.T) {
	settings := generous()
	settings.TripAfter = 2
	b := newBench(t, 1, settings)
	early, queued := b.arrive(Normal), b.arrive(Normal)
	b.TimedOut()
	b.Succeeded(&early.ticket)
	b.TimedOut()
	b.expectEvents()
	b.TimedOut()
	b.expectEvents(EventTripped)
	b.expectRefusal(queued, Tripped)
	b.Succeeded(&early.ticket)
	early.slot.Release()
	b.expectRefusal(b.arrive(High), Tripped)

	b.pass(settings.ProbeEvery)
	b.arrive(Normal).slot.Release()
	b.TimedOut()
	b.expectRefusal(b.arrive(Normal), Tripped)
	b.pass(settings.ProbeEvery)
	probe := b.arrive(Normal)
	b.expectEvents()
	b.Succeeded(&probe.ticket)
	b.expectEvents(EventRestored)
	b.expectRefusal(b.arrive(Normal), Admitted)
}

func TestAQueueThatStopsDrainingSaysSo(t *testing.T) {
	settings := generous()
	settings.Wait = time.Second // so that it is often empty
	b := newBench(t, 1, settings)
	running := b.arrive(Normal)
	b.pass(time.Hour)
	b.pass(time.Hour)
	b.expectEvents() // a long request is no stall
	for range 4 {
		b.arrive(Normal)
		b.pass(3 * time.Second)
	}
	b.expectEvents(EventStalled)
	running.slot.Release()
	b.pass(0)
	b.expectEvents(EventDraining)

	settings = generous()
	settings.Hold = AtExit
	b.Configure(settings)
	b.arrive(Normal)
	b.pass(time.Second)
	b.pass(20 * time.Second)
	b.expectEvents()
}

type channelWaiter chan *Offer

func (w channelWaiter) Granted(slot *Offer) { w <- slot }
func (w channelWaiter) Refused(Refusal)     { w <- nil }

// A lost wake-up would leave a goroutine waiting, since nothing ticks here.
func TestConcurrentRequestsNeitherShareNorMissASlot(t *testing.T) {
	const slots = 3
	b := newBench(t, slots, generous())
	var running atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			var ticket Ticket
			verdict := make(channelWaiter, 1)
			for turn := range uint32(5000) {
				slot := b.lane.Take(turn)
				if slot == nil {
					if b.lane.Enter(&ticket, verdict, Normal); turn%7 == 0 && b.lane.Leave(&ticket) {
						continue
					}
					slot = <-verdict
				}
				if running.Add(1) > slots {
					t.Error("more requests run than there are slots")
				}
				running.Add(-1)
				slot.Release()
			}
		})
	}
	all.Wait()
	if status := b.Tick(); status.Running+status.Waiting != 0 {
		t.Errorf("left: %+v", status)
	}
}

func TestTheCountOfStartsNeverOverflows(t *testing.T) {
	const many = 1 << 38
	b := newBench(t, 1, generous())
	for i := range int64(4) {
		b.offer.use.Add(many << busyBits)
		if got := b.Tick().Started; got != (i+1)*many {
			t.Fatalf("got %d", got)
		}
	}
}
