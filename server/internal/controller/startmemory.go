package controller

import (
	"runtime/debug"
	"sync"
	"time"
)

// startOver is how long after the first application serves the start's work is done.
const startOver = 2 * time.Second

// returnStartMemory gives back what starting took. An idle controller collects too rarely to do that by itself.
var returnStartMemory = sync.OnceFunc(func() { time.AfterFunc(startOver, debug.FreeOSMemory) })
