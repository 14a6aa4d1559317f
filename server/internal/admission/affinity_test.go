package admission

import "testing"

func TestAffinityIsStableEvenAndOnlyAPreference(t *testing.T) {
	b := newBench(t, 1, generous())
	offers := []*Offer{b.offer, b.Offer(2), b.Offer(3)}
	for _, offer := range offers {
		offer.Resize(1)
	}
	b.lane.Use(offers)
	serve := func(affinity uint64, turn uint32) *Offer {
		offer := b.lane.TakeFor(affinity, turn)
		offer.Release()
		return offer
	}
	const sessions = 900
	homes, shares := make([]*Offer, sessions), map[*Offer]int{}
	for i := range homes {
		homes[i] = serve(uint64(i), 0)
		shares[homes[i]]++
	}
	for _, offer := range offers {
		if shares[offer] < sessions/4 {
			t.Errorf("worker %d has %d of %d sessions", offer.Worker, shares[offer], sessions)
		}
	}
	offers[2].Withdraw()
	for i, home := range homes {
		if now := serve(uint64(i), uint32(i)); (now == home) == (home == offers[2]) {
			t.Fatalf("a session of worker %d goes to worker %d when worker 3 has gone", home.Worker, now.Worker)
		}
	}
	if first, second := b.lane.TakeFor(7, 0), b.lane.TakeFor(7, 0); second == nil || second == first || b.lane.TakeFor(7, 0) != nil {
		t.Error("a full worker's session does not get the one slot that is left")
	}
}
