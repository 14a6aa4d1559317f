package dispatch

// Figures are the dispatcher's counts.
type Figures struct {
	Events, Errors uint64 // since it was made
	Held           int64
	Classes        []ClassFigures
}

// ClassFigures are sums over the daemons of a class.
type ClassFigures struct {
	App, Name                          string
	Daemons, Unplaced, Pending, Parked int
}

// Figures looks at every daemon, so that no event has to keep sums.
func (x *Dispatcher) Figures() Figures {
	f := Figures{Events: x.events, Errors: x.errors, Held: x.ledger.Held(), Classes: make([]ClassFigures, len(x.classes))}
	byClass := make(map[*class]*ClassFigures, len(x.classes))
	for i, c := range x.classes {
		f.Classes[i] = ClassFigures{App: c.app, Name: c.name, Daemons: c.daemons, Unplaced: len(c.homeless)}
		byClass[c] = &f.Classes[i]
	}
	for _, d := range x.byAge {
		if pending, parked := d.Mailbox.Len(), d.Parked.Len(); pending+parked > 0 {
			sums := byClass[d.class]
			sums.Pending, sums.Parked = sums.Pending+pending, sums.Parked+parked
		}
	}
	return f
}
