package adminapi

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/weft/weft/protocol"
)

const (
	defaultSearchRows = 100
	maxNames          = 100
	// maxRemoved bounds one call, and the lines that it adds to the log.
	maxRemoved = 10_000
)

// The bodies of answers.
type (
	searchResult struct {
		Locks     []Row       `json:"locks"`
		Matches   int         `json:"matches"`
		Names     []nameCount `json:"names"`
		MoreNames bool        `json:"more_names"`
	}
	nameCount struct {
		Name  string `json:"name"`
		Locks int    `json:"locks"`
	}
	removal struct {
		Removed int  `json:"removed"`
		More    bool `json:"more"`
	}
)

func (s *Server) searchLocks(c call) (searchResult, error) {
	query, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return searchResult{}, invalid("the query is malformed: %v", err)
	} else if query.Has("after") || len(query["text"]) > 1 {
		return searchResult{}, invalid(`a search takes one "text" and has no pages; narrow it, or page through /v1/locks`)
	}
	text := query.Get("text")
	query.Del("text")
	filter, err := parseFilter(query.Encode())
	if err != nil {
		return searchResult{}, err
	} else if !query.Has("limit") {
		filter.Limit = defaultSearchRows
	}
	found, err := s.services.Search(c.Context(), filter, text)
	result := searchResult{Locks: []Row{}, Matches: found.Matches, Names: []nameCount{}, MoreNames: found.Uncounted || len(found.Names) > maxNames}
	slices.SortFunc(found.Rows, protocol.CompareRows)
	for _, row := range found.Rows {
		result.Locks = append(result.Locks, NewRow(row))
	}
	for name, count := range found.Names {
		result.Names = append(result.Names, nameCount{name, *count})
	}
	slices.SortFunc(result.Names, func(a, b nameCount) int { return cmp.Or(cmp.Compare(b.Locks, a.Locks), cmp.Compare(a.Name, b.Name)) })
	result.Names = result.Names[:min(len(result.Names), maxNames)]
	return result, err
}

func readRemoval(c call) (filter protocol.Filter, _ error) {
	body, err := readBody[struct {
		Name  string    `json:"name"`
		Key   []*string `json:"key"`
		Mode  string    `json:"mode"`
		Owner string    `json:"owner"`
		All   bool      `json:"all"`
	}](c)
	if err != nil {
		return filter, err
	}
	if body.Name != "" || len(body.Key) > 0 {
		filter.Key, filter.Literal = protocol.NewPattern(body.Name, body.Key), !body.All
	} else if body.Owner == "" {
		return filter, invalid(`give the "name" and "key" of the locks to remove, or their "owner"`)
	}
	for name, value := range map[string]string{"mode": body.Mode, "owner": body.Owner} {
		if value != "" {
			if err := setParameter(&filter, name, value); err != nil {
				return filter, invalid("%s: %.200s", name, err)
			}
		}
	}
	return filter, filter.Check()
}

func (s *Server) removeLocks(c call) (answer removal, _ error) {
	filter, err := readRemoval(c)
	for answer.More = true; err == nil && answer.More && answer.Removed < maxRemoved; {
		var page protocol.Page
		filter.Limit = maxRemoved - answer.Removed
		page, err = s.services.Remove(filter, c.grant.Identity())
		answer.Removed, answer.More, filter.After = answer.Removed+len(page.Rows), page.Next != "", page.Next
		err = cmp.Or(err, c.Context().Err())
	}
	return answer, err
}
