package adminapi

import (
	"net/http"

	"github.com/weft/weft/protocol"
)

func (s *Server) routeMetrics() {
	route(s, "GET /metrics", needs(protocol.MayReadMetrics), http.StatusOK, func(c call) (http.Handler, error) {
		return s.services.Scrape(c.Context(), c.URL.Query().Get("instance"))
	})
}
