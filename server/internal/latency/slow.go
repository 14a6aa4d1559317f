package latency

import (
	"cmp"
	"slices"
	"time"

	"github.com/weft/weft/internal/wire"
)

// The most bytes that are kept of a request's texts. With the rest they fit into an shm.Note.
const (
	maxPath = 200
	maxText = 64
	maxName = 52 // an IPv6 address with its port
	maxWord = 32
)

// Slow is a row of "weft slow". It holds no query, no body, and of the header only the two IDs.
type Slow struct {
	At       time.Time `json:"at"` // when it ended
	Instance string    `json:"instance"`
	App      string    `json:"app"`
	// ID is the one under which "weft requests" listed it.
	ID string `json:"id"`
	// RequestID is its X-Request-Id, or else ID.
	RequestID string `json:"request_id"`
	TraceID   string `json:"trace_id,omitzero"` // from its traceparent
	// Method is "call" for a function call, whose Path is the function.
	Method string `json:"method"`
	Host   string `json:"host,omitzero"`
	Path   string `json:"path"`
	Status int    `json:"status,omitzero"`
	// Outcome is the name of one.
	Outcome string `json:"outcome"`
	// Client is an address, or the name of a caller's token.
	Client string `json:"client"`
	Queue  string `json:"queue"`
	Worker string `json:"worker,omitzero"`

	Total    time.Duration `json:"total_ns"`
	LockWait time.Duration `json:"lock_wait_ns"`
	// Stages has those of the six that were measured.
	Stages map[Stage]time.Duration `json:"stages_ns"`
}

// Longest returns the stage to blame: LockWait if that is most of Handler.
func (s *Slow) Longest() Stage {
	longest := Network
	for stage := range LockWait {
		if s.Stages[stage] > s.Stages[longest] {
			longest = stage
		}
	}
	if longest == Handler && s.LockWait > s.Stages[Handler]/2 {
		return LockWait
	}
	return longest
}

// Subject is what an ICM knows of a slow request beside its times.
type Subject struct {
	Number                uint64 // within its ICM
	Method, Host, Path    string
	RequestID, TraceID    string
	Client, Queue, Worker string
	Status                int
	Outcome               Outcome
}

// note is what is in an shm.Note.
type note struct {
	Subject
	unixMicro int64
	split     Split
}

func (n *note) code(c *wire.Codec) {
	wire.Number(c, &n.Number)
	wire.Number(c, &n.Status)
	wire.Number(c, &n.Outcome)
	wire.Number(c, &n.unixMicro)
	for stage := range n.split {
		natural := n.split[stage] - Unknown
		wire.Number(c, &natural)
		n.split[stage] = natural + Unknown
	}
	text := func(text *string, limit int) {
		*text = (*text)[:min(len(*text), limit)]
		wire.Text(c, text)
	}
	text(&n.Path, maxPath)
	text(&n.Method, maxWord/2)
	text(&n.TraceID, maxWord)
	text(&n.RequestID, maxText)
	for _, name := range [...]*string{&n.Host, &n.Client, &n.Queue, &n.Worker} {
		text(name, maxName)
	}
}

// SlowFilter chooses among slow requests. The zero value is all that are kept, up to MaxSlowListed.
type SlowFilter struct {
	App   string    `json:"app,omitzero"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Limit int       `json:"limit,omitzero"`
}

// MaxSlowListed bounds a listing.
const MaxSlowListed = 1000

func (f SlowFilter) matches(s *Slow) bool {
	return cmp.Or(f.App, s.App) == s.App && !s.At.Before(f.Since) && (f.Until.IsZero() || !s.At.After(f.Until))
}

// Slowest sorts requests, the slowest first, and cuts them to the filter's limit.
func (f SlowFilter) Slowest(requests []Slow) []Slow {
	slices.SortFunc(requests, func(a, b Slow) int { return cmp.Or(cmp.Compare(b.Total, a.Total), cmp.Compare(a.ID, b.ID)) })
	if f.Limit <= 0 || f.Limit > MaxSlowListed {
		f.Limit = MaxSlowListed
	}
	return requests[:min(len(requests), f.Limit)]
}
