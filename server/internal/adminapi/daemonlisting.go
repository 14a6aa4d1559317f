package adminapi

import (
	"cmp"
	"strconv"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

// Parts of listings. Next is empty on the last.
type (
	daemonPage struct {
		Daemons []client.DaemonInfo `json:"daemons"`
		Next    string              `json:"next"`
	}
	parkedPage struct {
		Messages []ParkedMessage `json:"messages"`
		Next     string          `json:"next"`
	}
)

func (s *Server) listDaemons(c call) (daemonPage, error) {
	filter, err := readDaemonFilter(c, "class", "app")
	if err != nil {
		return daemonPage{}, err
	}
	page, err := s.services.Daemons(c.grant).List(c.Context(), filter)
	return daemonPage{neverNull(page.Daemons), cursor(page.Next)}, err
}

func (s *Server) showDaemon(c call) (DaemonDetails, error) {
	if _, err := readBody[nothing](c); err != nil {
		return DaemonDetails{}, err
	}
	details, err := s.services.Daemons(c.grant).Daemon(c.PathValue("id")).Show(c.Context())
	return NewDaemonDetails(details), err
}

func (s *Server) listParked(c call) (parkedPage, error) {
	filter, err := readDaemonFilter(c)
	if err != nil {
		return parkedPage{}, err
	}
	page, err := s.services.Daemons(c.grant).Daemon(c.PathValue("id")).ListParked(c.Context(), filter.After, filter.Limit)
	answer := parkedPage{[]ParkedMessage{}, cursor(page.Next)}
	for _, parked := range page.Messages {
		answer.Messages = append(answer.Messages, NewParkedMessage(parked))
	}
	return answer, err
}

func cursor(next uint64) string {
	if next == 0 {
		return ""
	}
	return strconv.FormatUint(next, 10)
}

// readDaemonFilter allows the parameters for paging, and those that are named.
func readDaemonFilter(c call, names ...string) (filter client.DaemonFilter, err error) {
	query, err := readQuery(c, append(names, "limit", "after")...)
	if err != nil {
		return filter, err
	}
	filter.Class, filter.App = query["class"], query["app"]
	if filter.After, err = strconv.ParseUint(cmp.Or(query["after"], "0"), 10, 64); err != nil {
		return filter, errCursor
	}
	filter.Limit, err = parseLimit(query, 0, protocol.MaxPageRows)
	return filter, err
}
