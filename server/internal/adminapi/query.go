package adminapi

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

var errCursor = invalid(`the parameter "after": give it the "next" of the previous page`)

// readQuery allows each of some parameters once.
func readQuery(c call, names ...string) (map[string]string, error) {
	query, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return nil, invalid("the query is malformed: %v", err)
	}
	parameters := map[string]string{}
	for name, values := range query {
		switch parameters[name] = values[0]; {
		case !slices.Contains(names, name):
			return nil, invalid("the parameter %.64q is not one of %s", name, strings.Join(names, ", "))
		case len(values) > 1:
			return nil, invalid("the parameter %q is given twice", name)
		case !utf8.ValidString(values[0]):
			return nil, invalid("the parameter %q is not valid UTF-8", name)
		}
	}
	return parameters, nil
}

// parseLimit returns unset if the query has no limit.
func parseLimit(query map[string]string, unset, most int) (int, error) {
	text, given := query["limit"]
	if !given {
		return unset, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > most {
		return 0, invalid(`the parameter "limit": choose from 1 to %d`, most)
	}
	return limit, nil
}
