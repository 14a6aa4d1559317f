package compress

import (
	"net/http"
	"slices"
	"strings"
)

// A strong ETag names exact bytes, so a compressed reply's gets a mark: "v1" becomes "v1~zstd". The mark is
// taken off again in requests. Weakening the tag instead would fail every If-Match, and each comparison of strings.

func markETag(header http.Header, c *coding) {
	if tag := header.Get("Etag"); len(tag) >= 2 && tag[0] == '"' && tag[len(tag)-1] == '"' {
		header.Set("Etag", tag[:len(tag)-1]+c.tagEnd)
	}
}

// unmarkConditions gives the handler its own tags back, and reports whether the client revalidates a compressed copy.
// If-Range keeps its mark and so never matches: a range of the plain bytes would not continue such a copy.
func unmarkConditions(r *http.Request, chosen *coding) (revalidates bool) {
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	for _, c := range [...]*coding{zstdCoding, gzipCoding} {
		unmark(r.Header, "If-Match", c)
		if c == chosen || !reads { // a 304 must not confirm a copy in a coding that the client does not get
			revalidates = unmark(r.Header, "If-None-Match", c) && reads
		}
	}
	return revalidates
}

func unmark(header http.Header, field string, c *coding) (found bool) {
	lines := header[field]
	if found = slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, c.tagEnd) }); found {
		header.Set(field, strings.ReplaceAll(strings.Join(lines, ", "), c.tagEnd, `"`))
	}
	return found
}
