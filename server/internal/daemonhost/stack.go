package daemonhost

import (
	"fmt"
	"runtime/pprof"
	"strings"
	"sync"
	"time"
)

const (
	stackLabel = "weft.daemon"
	// dumpLasts lets events that expire together share one dump, which stops the world.
	dumpLasts = 20 * time.Millisecond
)

type stackDump struct {
	mutex  sync.Mutex
	taken  time.Time
	stacks []string
}

// of returns the stacks of a daemon's goroutine, and of those that it has started.
func (d *stackDump) of(id string) string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if time.Since(d.taken) > dumpLasts {
		var dump strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&dump, 1) // a Builder takes everything
		d.stacks, d.taken = strings.Split(dump.String(), "\n\n"), time.Now()
	}
	label := fmt.Sprintf("%q:%q", stackLabel, id)
	var own, others []string
	for _, stack := range d.stacks {
		_, labelled, _ := strings.Cut(stack, "# labels: ")
		labels, frames, _ := strings.Cut(labelled, "\n")
		switch frames = strings.ReplaceAll(frames, "#\t", ""); {
		case !strings.Contains(labels, label), strings.Contains(frames, "(*stackDump).of"):
		case strings.Contains(frames, "(*seat).work"):
			own = append(own, frames)
		default:
			others = append(others, frames)
		}
	}
	return strings.Join(append(own, others...), "\n\n")
}
