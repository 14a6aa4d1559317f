package daemon

import "github.com/weft/weft/server/internal/daemon/dispatch"

// Figures are the service's counts.
type Figures struct {
	dispatch.Figures
	Stalled bool
}

// Figures reads them now. They are zero until the daemons have been loaded.
func (s *Service) Figures() (f Figures) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if f.Stalled = s.failure != nil; s.dispatcher != nil {
		f.Figures = s.dispatcher.Figures()
	}
	return f
}
