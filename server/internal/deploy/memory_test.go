package deploy

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
)

func TestCloseDuringATransferRestoresTheSlices(t *testing.T) {
	slice := func() uint64 { return testenv.Must(unix.SchedGetAttr(unix.Getpid(), 0)).Runtime }
	s := &Service{db: new(store.Store), stop: func() {}, moved: time.NewTimer(time.Hour)}
	before := slice()
	s.transfer()()
	during := s.threads.short
	if s.Close(); !during || s.threads.short || slice() != before {
		t.Errorf("short during: %v, and after: %v; the slice was %d ns, and is %d", during, s.threads.short, before, slice())
	}
}
