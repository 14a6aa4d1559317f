//go:build amd64 || arm64

package kernelwatch

// prefetch starts to bring a slot's first line into the cache. A load would hold up the next system call.
//
//go:noescape
func prefetch(s *slot)
