package routing

import (
	"bytes"
	"errors"
	"slices"
	"sort"
)

// Why a request has no place in a Table.
var (
	ErrNoRoute   = errors.New("no application has a route for this host and path")
	ErrAmbiguous = errors.New(`the path has "..", or its route depends on how ".", "//" or "%2F" is read`)
)

// Table maps routes to values. The zero value is empty. It is safe for concurrent use once it is filled.
type Table[T any] struct {
	hosts   branches[T] // a wildcard is kept as ".example.com"
	anyHost node[T]
}

// node is a path prefix, and those that are one segment longer.
type node[T any] struct {
	name     string
	value    T
	isRoute  bool
	children branches[T]
}

// branches are sorted by name. For the usual few, that touches less memory than a map.
type branches[T any] []node[T]

const fewBranches = 16

func (b branches[T]) search(name []byte) int {
	return sort.Search(len(b), func(i int) bool { return b[i].name >= string(name) })
}

func (b branches[T]) get(name []byte) *node[T] {
	if len(b) > fewBranches {
		i := b.search(name)
		b = b[i:min(i+1, len(b))]
	}
	for i := range b {
		if b[i].name == string(name) {
			return &b[i]
		}
	}
	return nil
}

// descend returns a node that stays in place until the next is added beside it.
func (b *branches[T]) descend(name []byte) *node[T] {
	if b.get(name) == nil {
		*b = slices.Insert(*b, b.search(name), node[T]{name: string(name)})
	}
	return b.get(name)
}

// Set gives a route its value, in place of any earlier one.
func (t *Table[T]) Set(route Route, value T) {
	n := &t.anyHost
	if route.Host != "" {
		n = t.hosts.descend(bytes.TrimPrefix([]byte(route.Host), []byte("*")))
	}
	for rest := bytes.TrimPrefix([]byte(route.Prefix), []byte("/")); len(rest) > 0; {
		var segment []byte
		segment, rest, _ = cutSegment(rest, nil)
		n = n.children.descend(segment)
	}
	n.value, n.isRoute = value, true
}

// Sole returns the value of a table whose only route is "/", for which no request need be read.
func (t *Table[T]) Sole() (value T, ok bool) {
	return t.anyHost.value, t.anyHost.isRoute && t.anyHost.children == nil && t.hosts == nil
}

// Find returns the value of the longest route that covers a host and path, as Locate returns
// them. The host counts before the path.
func (t *Table[T]) Find(host, path []byte) (value T, err error) {
	var found *node[T]
	if t.hosts != nil {
		var buffer [maxHostLength]byte
		for name := canonicalHost(buffer[:0], host); len(name) > 0 && found == nil && err == nil; name = parentDomain(name) {
			if n := t.hosts.get(name); n != nil {
				found, err = n.find(path)
			}
		}
	}
	if found == nil && err == nil {
		found, err = t.anyHost.find(path)
	}
	switch {
	case err != nil:
		return value, err
	case found == nil:
		return value, ErrNoRoute
	}
	return found.value, nil
}

// find must agree with every router that may see the path next, whether or not that cleans or
// decodes it. So it reads as loosely as any of them, and refuses a route that only a loose reading reaches.
func (n *node[T]) find(path []byte) (found *node[T], _ error) {
	if n.isRoute {
		found = n
	}
	if n.children == nil {
		return found, nil
	}
	var buffer [64]byte
	for rest, loose := bytes.TrimPrefix(path, []byte("/")), false; len(rest) > 0; {
		segment, after, escapedSlash := cutSegment(rest, buffer[:0])
		rest, loose = after, loose || escapedSlash
		switch {
		case string(segment) == "..":
			return nil, ErrAmbiguous
		case len(segment) == 0 || string(segment) == ".":
			loose = true
		case n != nil:
			if n = n.children.get(segment); n == nil || !n.isRoute {
				break
			}
			if found = n; loose {
				return nil, ErrAmbiguous
			}
		}
	}
	return found, nil
}
