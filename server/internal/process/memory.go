package process

import (
	"bytes"
	"os"
	"strconv"
)

// Memory returns the bytes that are the child's own, resident or swapped out: not shared
// memory, not pages of files, and not its descendants'. It is 0 once the child has ended.
func (p *Process) Memory() (total int64) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(p.Pid) + "/status") // empty if it has gone
	for line := range bytes.Lines(status) {
		if bytes.HasPrefix(line, []byte("RssAnon:")) || bytes.HasPrefix(line, []byte("VmSwap:")) {
			kib, _ := strconv.ParseInt(string(bytes.Fields(line)[1]), 10, 64) // the kernel writes numbers
			total += kib << 10
		}
	}
	return total
}
