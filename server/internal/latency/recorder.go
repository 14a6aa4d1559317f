//go:build linux

package latency

import (
	"slices"
	"time"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/shm"
)

const (
	// OtherApps stands for the applications that an event loop meets after its rows have run out.
	OtherApps = "(other)"
	// Kept is how many of the slowest requests of an application are kept for each minute and hour.
	Kept = shm.TimingNotes / 2
)

// Recorder writes the rows of one event loop, from its goroutine alone.
type Recorder struct {
	rows  *[shm.TimingRows]shm.TimingRow
	byApp map[string]*Series
}

// NewRecorder takes over unused rows.
func NewRecorder(rows *[shm.TimingRows]shm.TimingRow) *Recorder {
	return &Recorder{rows: rows, byApp: map[string]*Series{}}
}

// Series returns that of an application.
func (r *Recorder) Series(app string) *Series {
	s := r.byApp[app]
	switch used := len(r.byApp); {
	case s != nil:
	case used >= len(r.rows)-1 && app != OtherApps:
		return r.Series(OtherApps)
	default:
		s = &Series{App: app, row: &r.rows[used]}
		s.row.Name.Write([]byte(app))
		r.byApp[app] = s
	}
	return s
}

// Series records the requests of one application.
//
// It notes the slowest of each minute, however fast they are. Minutes take turns in the two halves
// of the row's notes, so the controller has at least a minute to fetch each note.
type Series struct {
	App string
	row *shm.TimingRow

	ends   shm.Time      // the present minute
	floor  time.Duration // the least of totals
	totals [Kept]time.Duration
	half   int
	text   []byte
}

// Count records an outcome.
func (s *Series) Count(outcome Outcome) { s.row.Outcomes[outcome].Add(1) }

// Record adds the times of a request, and reports whether it is to be noted.
func (s *Series) Record(split *Split, now shm.Time) bool {
	row := s.row
	for stage, took := range split {
		if took > 0 {
			row.Buckets[bucketOf(took)][stage].Add(1)
			row.Sums[stage].Add(uint64(took))
		} else if took == 0 {
			row.Buckets[0][stage].Add(1)
		}
	}
	return split[Total] > s.floor || now >= s.ends
}

// Note puts a request in the place of the fastest of its minute.
func (s *Series) Note(subject Subject, split *Split, now shm.Time, wall time.Time) {
	if now >= s.ends {
		s.ends, s.half, s.floor, s.totals = now+shm.Time(wall.Truncate(time.Minute).Add(time.Minute).Sub(wall)), 1-s.half, 0, [Kept]time.Duration{}
	}
	place := slices.Index(s.totals[:], s.floor)
	s.totals[place] = split[Total]
	s.floor = slices.Min(s.totals[:])

	c := wire.Codec{Buf: s.text[:0]}
	(&note{subject, wall.UnixMicro(), *split}).code(&c)
	s.text = c.Buf
	s.row.Notes[s.half*Kept+place].Write(s.text)
	s.row.Noted.Add(1)
}
