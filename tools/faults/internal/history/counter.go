package history

import (
	"fmt"
	"sync"
)

// Counter is a resource that fences as docs/locks.md advises. Holders of an exclusive lock read it and write it back plus one.
type Counter struct {
	mutex        sync.Mutex
	fence, value uint64
}

// Read raises the fence to token, and returns the value. It fails for a token below the fence.
func (c *Counter) Read(token uint64) (value uint64, admitted bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	admitted, c.fence = token >= c.fence, max(c.fence, token)
	return c.value, admitted
}

// Write stores a value unless the fence is above token. It is an error if the counter does not rise.
func (c *Counter) Write(token, value uint64) (admitted bool, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if token < c.fence {
		return false, nil
	}
	if value <= c.value {
		return true, fmt.Errorf("the fenced counter went from %d to %d under token %d", c.value, value, token)
	}
	c.fence, c.value = token, value
	return true, nil
}
