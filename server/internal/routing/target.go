package routing

import (
	"bytes"
	"encoding/hex"
	"net/http"
)

// Locate returns the host and the still escaped path of a request, as net/http would find them.
// Neither holds a query or a password.
func Locate(method, target, hostField []byte) (host, path []byte) {
	path, _, _ = bytes.Cut(target, []byte("?"))
	if len(path) > 0 && path[0] == '/' {
		return hostField, path
	}
	if string(method) != http.MethodConnect {
		_, rest, _ := bytes.Cut(path, []byte(":"))
		var hasAuthority bool
		if path, hasAuthority = bytes.CutPrefix(rest, []byte("//")); !hasAuthority {
			if !bytes.HasPrefix(path, []byte("/")) {
				path = nil // "*", or an opaque URL
			}
			return hostField, path
		}
	}
	authority, _, _ := bytes.Cut(path, []byte("/"))
	if host = authority[bytes.LastIndexByte(authority, '@')+1:]; len(host) == 0 {
		host = hostField
	}
	return host, path[len(authority):]
}

// canonicalHost appends a host in lower case, without its port and final dot.
func canonicalHost(dst, host []byte) []byte {
	host, _, _ = bytes.Cut(host, []byte(":"))
	host = bytes.TrimSuffix(host, []byte("."))
	// Only the end of an overlong name can match, and only a wildcard.
	if excess := len(host) - maxHostLength; excess > 0 {
		host = parentDomain(host[excess-1:])
	}
	for _, c := range host {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

// parentDomain makes ".example.com" of "shop.example.com" and of ".shop.example.com".
func parentDomain(name []byte) []byte {
	if i := bytes.IndexByte(name[1:], '.'); i >= 0 {
		return name[1+i:]
	}
	return nil
}

// cutSegment splits a path at its first slash, which may be escaped. A segment with escapes is decoded into buffer.
func cutSegment(path, buffer []byte) (segment, rest []byte, escapedSlash bool) {
	for i, c := range path {
		switch c {
		case '/':
			return path[:i], path[i+1:], false
		case '%':
			return cutEscapedSegment(path, buffer)
		}
	}
	return path, nil, false
}

func cutEscapedSegment(path, segment []byte) (_, rest []byte, escapedSlash bool) {
	for len(path) > 0 {
		c, size := [1]byte{path[0]}, 1
		if path[0] == '%' && len(path) >= 3 {
			if _, err := hex.Decode(c[:], path[1:3]); err == nil {
				size = 3
			}
		}
		if path = path[size:]; c[0] == '/' {
			return segment, path, size > 1
		}
		segment = append(segment, c[0])
	}
	return segment, nil, false
}
