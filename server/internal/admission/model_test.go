package admission

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// model keeps its own books on a queue: each worker's slots, and who has them.
type model struct {
	*bench
	settings Settings
	lanes    []*Lane
	serves   map[*Lane][]*Offer
	slots    map[*Offer]int // 0 once its worker has crashed
	living   []*Offer
	waiting  []*request
	running  []*request
	granted  int64
}

func (m *model) busy(offer *Offer) (n int) {
	for _, r := range m.running {
		if r.slot == offer {
			n++
		}
	}
	return n
}

func (m *model) hasFreeSlot(lane *Lane) bool {
	return slices.ContainsFunc(m.serves[lane], func(o *Offer) bool { return m.busy(o) < m.slots[o] })
}

func takeOne[T any](t *rapid.T, from *[]T) T {
	if len(*from) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(*from)-1).Draw(t, "which")
	taken := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return taken
}

func (m *model) resize(t *rapid.T, offer *Offer) {
	m.slots[offer], m.living = rapid.IntRange(1, 4).Draw(t, "slots"), append(m.living, offer)
	offer.Resize(m.slots[offer])
}

// check comes after every step.
func (m *model) check(t *rapid.T) {
	m.waiting = slices.DeleteFunc(m.waiting, func(r *request) bool {
		if r.verdicts > 1 {
			t.Fatal("a request had two verdicts")
		}
		return !r.waits()
	})
	for _, r := range m.started {
		switch {
		case m.busy(r.slot) >= m.slots[r.slot]:
			t.Fatalf("a slot of worker %d was doubled", r.slot.Worker)
		case !slices.Contains(m.serves[r.lane], r.slot):
			t.Fatal("a request went to a worker that cannot serve it")
		case m.settings.Hold.exit():
			t.Fatal("a request passed a held exit")
		case m.now-r.arrived >= m.settings.Wait:
			t.Fatal("a request ran after its longest wait")
		case slices.ContainsFunc(m.waiting, func(w *request) bool { return w.lane == r.lane && w.ticket.rank > r.ticket.rank }):
			t.Fatal("a request overtook a more important one")
		}
		m.running, m.granted = append(m.running, r), m.granted+1
	}
	m.started = nil
	if !m.settings.Hold.exit() && slices.ContainsFunc(m.waiting, func(r *request) bool { return m.hasFreeSlot(r.lane) && !m.spares(r.lane, m.now) }) {
		t.Fatal("a slot was lost: a request waits although one is free")
	}
	if got := m.status(m.now); got.Running != len(m.running) || got.Waiting != len(m.waiting) || got.Started != m.granted {
		t.Fatalf("%d run, %d wait and %d have started, but the queue says %+v", len(m.running), len(m.waiting), m.granted, got)
	}
}

func (m *model) steps() map[string]func(*rapid.T) {
	anyLane := rapid.SampledFrom(m.lanes)
	arrive := func(t *rapid.T) {
		for range rapid.IntRange(1, 4).Draw(t, "requests") {
			before := len(m.waiting)
			r := m.arriveIn(anyLane.Draw(t, "lane"), Priority(rapid.IntRange(-1, 1).Draw(t, "priority")))
			m.waiting = append(m.waiting, r)
			if m.check(t); len(m.waiting) > max(before, m.settings.Length) || m.settings.Hold.entrance() != (r.refusal == Held) {
				t.Fatalf("%d wait, and the last got %q, under %+v", len(m.waiting), r.refusal, m.settings)
			}
		}
	}
	return map[string]func(*rapid.T){
		"": m.check, "arrive": arrive, "arrive too": arrive,
		"finish": func(t *rapid.T) {
			r := takeOne(t, &m.running)
			m.Succeeded(&r.ticket)
			r.slot.Release()
		},
		"time out": func(*rapid.T) { m.TimedOut() },
		"give up": func(t *rapid.T) {
			if r := takeOne(t, &m.waiting); !r.lane.Leave(&r.ticket) || r.lane.Leave(&r.ticket) {
				t.Fatal("a waiting request could not leave exactly once")
			}
		},
		"move": func(t *rapid.T) {
			r := takeOne(t, &m.waiting)
			from := r.lane
			r.lane, m.waiting = anyLane.Draw(t, "lane"), append(m.waiting, r)
			from.Move(&r.ticket, r.lane, r.priority)
		},
		"start a worker": func(t *rapid.T) {
			offer := m.Offer(len(m.slots))
			m.resize(t, offer)
			for _, lane := range rapid.SliceOfNDistinct(anyLane, 1, 3, rapid.ID).Draw(t, "lanes") {
				m.serves[lane] = append(slices.Clone(m.serves[lane]), offer)
				lane.Use(m.serves[lane])
			}
		},
		"resize": func(t *rapid.T) { m.resize(t, takeOne(t, &m.living)) },
		"crash": func(t *rapid.T) {
			offer := takeOne(t, &m.living)
			m.slots[offer] = 0
			offer.Withdraw()
			for _, r := range slices.Clone(m.running) {
				if r.slot != offer {
					continue
				}
				m.running = slices.DeleteFunc(m.running, func(other *request) bool { return other == r })
				if offer.Release(); rapid.Bool().Draw(t, "untaken") {
					r.slot, r.verdicts, r.arrived, m.waiting = nil, 0, m.now, append(m.waiting, r)
					r.lane.Return(&r.ticket, r)
				}
				m.check(t)
			}
		},
		"configure": func(t *rapid.T) {
			m.settings.Hold = rapid.SampledFrom([]Hold{NotHeld, NotHeld, NotHeld, AtEntrance, AtExit, AtBoth}).Draw(t, "hold")
			m.settings.Length, m.settings.TripAfter = rapid.IntRange(0, 12).Draw(t, "length"), rapid.IntRange(0, 3).Draw(t, "trip")
			m.Configure(m.settings)
		},
		"wait": func(t *rapid.T) { m.pass(time.Duration(rapid.IntRange(0, 12_000).Draw(t, "ms")) * time.Millisecond) },
	}
}

func TestNoSlotIsLostOrDoubled(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		m := &model{bench: newBench(outer, 0, generous()), settings: generous(), serves: map[*Lane][]*Offer{}, slots: map[*Offer]int{}}
		m.lanes = []*Lane{m.Lane(), m.Lane(), m.Lane()}
		for range 2 {
			t.Repeat(m.steps())
		}

		// Whatever happened, every slot can be taken again, once.
		m.pass(time.Hour)
		for _, r := range m.running {
			r.slot.Release()
		}
		m.Configure(generous())
		m.lane.Use(m.living)
		free := map[*Offer]int{}
		for slot := m.lane.Take(0); slot != nil; slot = m.lane.Take(0) {
			free[slot]++
		}
		for offer, slots := range m.slots {
			if free[offer] != slots {
				t.Fatalf("worker %d has %d slots, and %d could be taken", offer.Worker, slots, free[offer])
			}
		}
	})
}
