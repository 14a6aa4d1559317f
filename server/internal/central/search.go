package central

import (
	"cmp"
	"context"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
)

// Search is enqueue.Table.Search. Searches take turns, and rest while locks are being taken.
func (s *Server) Search(ctx context.Context, filter protocol.Filter, text string) (found enqueue.Found, err error) {
	s.searching.Lock()
	defer s.searching.Unlock()
	pacer := s.newPacer(restOfSurveys)
	err = s.do(func(*enqueue.Batch) (err error) {
		found, err = s.table.Search(&filter, text, func() bool {
			pacer.pause()
			return ctx.Err() == nil && s.life.Err() == nil
		})
		return cmp.Or(err, context.Cause(ctx), context.Cause(s.life))
	})
	return found, err
}
