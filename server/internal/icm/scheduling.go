package icm

import (
	"os"
	"strconv"

	"github.com/weft/weft/server/internal/priority"
)

// prepareThreads names the process and puts it under SCHED_BATCH; later threads
// inherit both. Under that policy a woken loop takes an idle core as usual, and
// its usual share of a busy one, but it does not interrupt the thread that woke
// it. Otherwise a worker on the same core is interrupted for every single
// reply, and the switches cost more than the requests. Both are refinements,
// so a sandbox may refuse them.
func prepareThreads() {
	for _, thread := range priority.Threads() {
		_ = os.WriteFile("/proc/self/task/"+strconv.Itoa(thread)+"/comm", []byte("weft-icm"), 0)
	}
	priority.Batch()
}
