package icm

import (
	"encoding/json"
	"reflect"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/schedule"
	"github.com/weft/weft/shm"
)

// bulletin is where the first loop posts the state of the queues, so that it can be read while the ICM hangs.
type bulletin struct {
	board  *shm.Bulletin
	posted []schedule.Status
}

func (m *icm) openTimings(message control.Message) error {
	defer control.CloseFiles(message.Files)
	if len(message.Files) == 0 {
		return control.ErrFilesLost
	}
	timings, err := shm.OpenTimings(message.Files[0])
	if err != nil {
		return err
	}
	m.inEveryLoop(func(l *loop) {
		if l.index == 0 {
			l.bulletin.board = timings.Bulletin
		}
		if message.Timed {
			l.recorder = latency.NewRecorder(&timings.Loops[l.index])
		}
	})
	return nil
}

// post leaves out the queues that find no room, of which there are then thousands.
func (b *bulletin) post(scheduler *schedule.Scheduler) {
	if b.board == nil {
		return
	}
	queues := scheduler.List()
	if reflect.DeepEqual(queues, b.posted) {
		return
	}
	for b.posted = queues; ; queues = queues[:len(queues)/2] {
		if text, _ := json.Marshal(queues); len(text) <= shm.BulletinSize { // plain data
			b.board.Write(text)
			return
		}
	}
}
