package message

// totals are since the hub was made.
type totals struct {
	Sent, Dropped   uint64 // messages
	Requests, Calls uint64
}

// Figures are the server's counts.
type Figures struct {
	totals
	Open, Held                        int // legs and bytes
	Subscriptions, Backlogged, Topics int
}

// Figures reads them now.
func (s *Server) Figures() (f Figures) {
	s.with(func(h *hub) {
		f = Figures{totals: h.totals, Open: h.legs, Held: h.held, Subscriptions: h.subscriptions, Backlogged: len(h.backlogged), Topics: len(h.topics)}
	})
	return f
}
