package priority

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
)

func own() unix.SchedAttr { return *testenv.Must(unix.SchedGetAttr(0, 0)) }

func TestGivingWayEnds(t *testing.T) {
	runtime.LockOSThread()
	before := own()
	GiveWay(true)
	during := own()
	GiveWay(false)
	// A kernel without slices of a thread's choice reports none.
	if hasSlices := before.Runtime != 0 && before.Policy == unix.SCHED_NORMAL; hasSlices && during.Runtime != shortSlice {
		t.Errorf("the slice was %d ns", during.Runtime)
	}
	if after := own(); after != before || during.Nice != before.Nice {
		t.Errorf("before %+v, during %+v, after %+v", before, during, after)
	}
}
