package config

import (
	"fmt"
	"strings"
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
	name := strings.TrimPrefix(host, "*.")
	switch {
	case strings.Contains(host, ":"):
		return fmt.Errorf(`the route %q has a scheme or a port; write it like "shop.example.com/api"`, text)
	case strings.Contains(word, ","):
		return fmt.Errorf(`the route %q has a comma; give each route apart`, text)
	case strings.Contains(path, "*"):
		return fmt.Errorf(`the route %q has a * in its path; a path like "/api" covers all below it`, text)
	case word == "" || host != "" && !validHost.MatchString(name) || !validPath.MatchString("/"+path) || len(word) > maxPathSize:
		return fmt.Errorf(`%.100q is not a route; write "/api", "shop.example.com" or "shop.example.com/api", in ASCII`, text)
	}
	*r = Route{Host: strings.ToLower(strings.TrimSuffix(host, ".")), Prefix: strings.TrimRight("/"+path, "/")}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (r Route) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r Route) String() string {
	if r == (Route{}) {
		return "/"
	}
	return r.Host + r.Prefix
}
