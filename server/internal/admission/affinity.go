package admission

// TakeFor is Take for a request that is best served where the last one with its affinity was. If that
// worker has no free slot, any other serves it, so no request waits for affinity's sake.
func (l *Lane) TakeFor(affinity uint64, turn uint32) *Offer {
	if l.queue.waiting.Load() > 0 || l.queue.guarded.Load() {
		return nil
	}
	if offer := l.favourite(affinity); offer != nil {
		for use := offer.use.Load(); use&busyMask < offer.slots.Load(); use = offer.use.Load() {
			if offer.use.CompareAndSwap(use, use+oneTaken) {
				return offer
			}
		}
	}
	return l.take(turn)
}

// favourite is by rendezvous hashing: it needs no table, agrees across loops and lanes,
// and changes for an affinity only if its worker goes or a new one wins it.
func (l *Lane) favourite(affinity uint64) (best *Offer) {
	var highest uint64
	for _, offer := range *l.offers.Load() {
		if score := mix(affinity + uint64(offer.Worker)*0x9e3779b97f4a7c15); score >= highest && offer.slots.Load() > 0 {
			best, highest = offer, score
		}
	}
	return best
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
