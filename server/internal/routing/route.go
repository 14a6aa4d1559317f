// Package routing finds what a request belongs to, by its host and path. It has no I/O,
// and a lookup allocates nothing.
package routing

import (
	"fmt"
	"strings"
)

const (
	maxHostLength  = 253
	maxRouteLength = 1024
)

// Route is the requests for a host, under a path, or both: "shop.example.com", "/api", "*.example.com/api".
type Route struct {
	// Host is in lower case and has no port. Empty is every host, and "*.example.com" all below that name.
	Host string
	// Prefix is whole segments, without a slash at its end. Empty is every path.
	Prefix string
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Route) UnmarshalText(text []byte) error {
	word := strings.TrimSpace(string(text))
	host, path, _ := strings.Cut(word, "/")
	path = strings.TrimRight(path, "/")
	switch {
	case strings.Contains(host, ":"):
		return fmt.Errorf(`the route %.100q has a scheme or a port; write it like "shop.example.com/api"`, text)
	case strings.Contains(word, ","):
		return fmt.Errorf(`the route %.100q has a comma; give each route apart`, text)
	case strings.Contains(path, "*"):
		return fmt.Errorf(`the route %.100q has a * in its path; a path like "/api" covers all below it`, text)
	case word == "" || len(word) > maxRouteLength || host != "" && !validHost(strings.TrimPrefix(host, "*.")) || strings.ContainsFunc(path, notForPaths):
		return fmt.Errorf(`%.100q is not a route; write "/api", "shop.example.com" or "shop.example.com/api", in ASCII`, text)
	case !plainSegments([]byte(path)):
		return fmt.Errorf(`the route %.100q has ".", "..", "//" or "%%2F" in its path, which no request could match`, text)
	}
	*r = Route{Host: strings.ToLower(strings.TrimSuffix(host, ".")), Prefix: strings.TrimSuffix("/"+path, "/")}
	return nil
}

func validHost(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	return name != "" && len(name) <= maxHostLength && name[0] != '.' && name[0] != '-' && strings.Trim(name, allowed) == ""
}

func notForPaths(c rune) bool { return c <= ' ' || c > '~' || c == '#' || c == '?' }

func plainSegments(path []byte) bool {
	for len(path) > 0 {
		segment, rest, escapedSlash := cutSegment(path, nil)
		if escapedSlash || len(segment) == 0 || string(segment) == "." || string(segment) == ".." {
			return false
		}
		path = rest
	}
	return true
}

// MarshalText implements encoding.TextMarshaler.
func (r Route) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r Route) String() string {
	if r == (Route{}) {
		return "/"
	}
	return r.Host + r.Prefix
}
