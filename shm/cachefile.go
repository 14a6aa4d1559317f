//go:build linux

package shm

import (
	"os"

	"golang.org/x/sys/unix"
)

// CreateCache returns the descriptor of an empty cache. It takes memory only as it fills.
func CreateCache(size int) (int, error) {
	if err := CheckCacheSize(size); err != nil {
		return -1, err
	}
	return createMemory("weft-cache", size)
}

// OpenCache maps a cache. The caller keeps the descriptor and may close it at once.
func OpenCache(fd int, limits CacheLimits) (*Cache, error) {
	size, err := memorySize(fd)
	if err != nil {
		return nil, err
	}
	return mapCache(fd, size, unix.MAP_SHARED, limits)
}

// CacheMemory returns how many bytes a cache takes now.
func CacheMemory(fd int) (int64, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return stat.Blocks * 512, os.NewSyscallError("fstat", err)
}

// Shed empties the cache, whose descriptor is fd, and gives its memory back. It may be in use meanwhile.
func (c *Cache) Shed(fd int) error {
	c.Clear()
	err := unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, blockSize, int64(len(c.memory)-blockSize))
	return os.NewSyscallError("fallocate", err)
}
