package deploy

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/priority"
)

const (
	// transferPause is how long after the last chunk a transfer counts as over.
	transferPause = 300 * time.Millisecond
	// smallHeap is collected in a moment. Beside a larger one, a transfer's buffers do not matter.
	smallHeap = 128 << 20
)

// returnMemory gives back what moving a binary took. Idle central services would otherwise keep it.
func (s *Service) returnMemory() {
	defer s.threads.shorten(false)
	if s.life.Err() != nil {
		return
	}
	s.db.Shrink(s.life)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	if metrics.Read(live); live[0].Value.Uint64() < smallHeap {
		runtime.GC() // a pool lets go only at the second collection
		debug.FreeOSMemory()
	}
}

// timeSlices are those of the process's threads, which are short while a binary moves.
type timeSlices struct {
	mutex sync.Mutex
	short bool
}

func (t *timeSlices) shorten(short bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.short != short {
		t.short = short
		priority.GiveWay(short)
	}
}
