// Package loghistory keeps the latest lines of each process for "weft logs".
// A reader holds nothing but a cursor, so a slow one loses lines and delays no writer.
package loghistory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"
)

const (
	// Each process has a share of its own, so that a talkative one does not push out why another ended.
	maxShare = 1 << 20
	maxTotal = 32 << 20
	// maxProcesses leaves each at least 32 KiB. Beyond it, the one that has been silent longest is forgotten.
	maxProcesses = 1024
	lineOverhead = 128

	// maxPage fits the answer to a call, even if JSON escapes every byte.
	maxPage = 512 << 10
)

// Line is one line of a process's output.
type Line struct {
	Time    time.Time `json:"time"`
	Process string    `json:"process"`
	PID     int       `json:"pid"`
	Stream  string    `json:"stream"` // stdout or stderr
	Text    string    `json:"text"`

	number uint64
}

func (l *Line) cost() int { return lineOverhead + len(l.Text) }

// Cursor is a place in one History. The zero value is in none.
type Cursor struct {
	Epoch int64  `json:"epoch,string"`
	After uint64 `json:"after,string"`
}

// Query selects lines.
type Query struct {
	// Process is a process, an application for all of its, or empty for all.
	Process string `json:"process,omitzero"`
	// Cursor is that of the page before. Without one, the page begins with the Last so many lines.
	Cursor Cursor `json:"cursor,omitzero"`
	Last   int    `json:"last,omitzero"`
}

// Page is lines in the order in which they came.
type Page struct {
	Lines  []Line `json:"lines"`
	Cursor Cursor `json:"cursor"`
	More   bool   `json:"more,omitzero"`
	// Missed says that lines after the query's cursor are gone.
	Missed bool `json:"missed,omitzero"`
}

// History is safe for concurrent use.
type History struct {
	epoch int64

	mu        sync.Mutex
	last      uint64
	processes map[string]*share
	added     chan struct{} // nil while nobody waits
}

type share struct {
	lines   []Line // never empty
	cost    int
	dropped uint64 // the number of the last line that is gone
}

// New returns an empty history.
func New() *History { return &History{epoch: time.Now().UnixNano(), processes: map[string]*share{}} }

// Add never waits for a reader to take its lines.
func (h *History) Add(line Line) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.processes[line.Process]
	if s == nil {
		s = h.admit(line.Process)
	}
	h.last++
	line.number = h.last
	s.lines, s.cost = append(s.lines, line), s.cost+line.cost()
	s.trim(h.shareSize())
	if h.added != nil {
		close(h.added)
		h.added = nil
	}
}

func (h *History) shareSize() int { return min(maxShare, maxTotal/len(h.processes)) }

func (h *History) admit(process string) *share {
	if len(h.processes) == maxProcesses {
		delete(h.processes, slices.MinFunc(slices.Collect(maps.Keys(h.processes)), func(a, b string) int {
			return cmp.Compare(h.processes[a].latest(), h.processes[b].latest())
		}))
	}
	h.processes[process] = new(share)
	for _, s := range h.processes {
		s.trim(h.shareSize())
	}
	return h.processes[process]
}

func (s *share) latest() uint64 { return s.lines[len(s.lines)-1].number }

func (s *share) trim(size int) {
	for s.cost > size && len(s.lines) > 1 {
		s.cost, s.dropped = s.cost-s.lines[0].cost(), s.lines[0].number
		s.lines[0], s.lines = Line{}, s.lines[1:]
	}
}

// Selects reports whether a name, as in a Query, stands for a process.
func Selects(name, process string) bool {
	return name == "" || name == process || strings.HasPrefix(process, name+"/")
}

// Processes returns the names of those that have lines.
func (h *History) Processes() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.processes))
}

// Read returns what there is. If that is nothing, it waits for a line until ctx ends.
func (h *History) Read(ctx context.Context, q Query) Page {
	for {
		page, added := h.read(q)
		if len(page.Lines) > 0 || ctx.Err() != nil {
			return page
		}
		q.Cursor = page.Cursor
		select {
		case <-added:
		case <-ctx.Done():
		}
	}
}

func (h *History) read(q Query) (page Page, added <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var selected []*share
	for process, s := range h.processes {
		if Selects(q.Process, process) {
			selected = append(selected, s)
		}
	}
	after := q.Cursor.After
	switch q.Cursor.Epoch {
	case 0:
		after = h.before(selected, q.Last)
	case h.epoch:
		page.Missed = slices.ContainsFunc(selected, func(s *share) bool { return s.dropped > after })
	default: // of a controller that has since been started again
		after = 0
	}
	// The page ends at the line that fills it.
	end := after + uint64(sort.Search(int(h.last-min(after, h.last)), func(i int) bool { return exceeds(selected, after, after+uint64(i), maxPage) }))
	for _, s := range selected {
		page.Lines = append(page.Lines, s.between(after, end)...)
	}
	slices.SortFunc(page.Lines, func(a, b Line) int { return cmp.Compare(a.number, b.number) })
	page.Cursor, page.More = Cursor{h.epoch, end}, end < h.last
	if len(page.Lines) == 0 && h.added == nil {
		h.added = make(chan struct{})
	}
	return page, h.added
}

// between returns the lines with numbers above after, up to end.
func (s *share) between(after, end uint64) []Line {
	above := func(number uint64) int {
		return sort.Search(len(s.lines), func(i int) bool { return s.lines[i].number > number })
	}
	return s.lines[above(after):above(end)]
}

func exceeds(shares []*share, after, end uint64, size int) bool {
	for _, s := range shares {
		lines := s.between(after, end)
		for i := range lines {
			if size -= lines[i].cost(); size < 0 {
				return true
			}
		}
	}
	return false
}

// before returns the number after which there are no more than count lines.
func (h *History) before(shares []*share, count int) uint64 {
	return uint64(sort.Search(int(h.last), func(after int) bool {
		later := 0
		for _, s := range shares {
			later += len(s.between(uint64(after), h.last))
		}
		return later <= count
	}))
}
