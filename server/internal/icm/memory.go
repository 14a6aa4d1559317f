package icm

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/weft/weft/server/internal/counters"
)

// returnIdleMemory gives back the buffers of a burst once it is over. A process
// that allocates nothing never collects, so its pools would otherwise keep them.
func (m *icm) returnIdleMemory() {
	const (
		period     = 2 * time.Second
		worthwhile = 4 << 20
		// floor is about what an idle ICM needs. A reading at the start would include the garbage of starting.
		floor = 1 << 20
	)
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}}
	held := func() uint64 {
		metrics.Read(heap)
		return heap[0].Value.Uint64() + heap[1].Value.Uint64()
	}
	pause := period
	var peakRate float64
	for {
		earlier := m.requests()
		time.Sleep(pause)
		rate, before := float64(m.requests()-earlier)/pause.Seconds(), held()
		// Traffic that has not dropped would need the buffers again at once.
		if peakRate = max(peakRate, rate); before < floor+worthwhile || rate > peakRate/2 {
			pause = period
			continue
		}
		peakRate = rate
		runtime.GC() // a pool lets go only at the second collection
		debug.FreeOSMemory()
		// Memory that is still in use is looked at again, but ever more rarely.
		if pause = min(2*pause, 8*period); held()+worthwhile < before {
			pause = period
		}
	}
}

func (m *icm) requests() int64 { return m.total(counters.Requests) + m.total(counters.Calls) }

func (m *icm) total(column int) (total int64) {
	for _, l := range m.loops {
		total += l.counters[column].Load()
	}
	return total
}
