package control

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/shm"
)

func TestAWorkerThatDoesNotFitIsToldWhichSideToUpgrade(t *testing.T) {
	for _, c := range []struct {
		hello Message
		want  string
	}{
		{Message{Version: Version}, "<nil>"}, // as the first releases say it
		{Message{Version: Version, Ring: shm.LinkVersion, Weft: "v99.0.0"}, "<nil>"},
		{Message{Version: Version, Ring: shm.LinkVersion + 1}, "upgrade the weft binary and restart it (ring format"},
		{Message{Version: Version + 1}, "upgrade the weft binary and restart it (control format"},
		{Message{Version: Version - 1}, "rebuild it (control format"},
	} {
		if got := fmt.Sprint(c.hello.CheckHello()); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c.hello, got)
		}
	}
}
