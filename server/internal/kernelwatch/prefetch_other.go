//go:build !amd64 && !arm64

package kernelwatch

func prefetch(*slot) {}
