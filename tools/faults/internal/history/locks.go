// Package history judges what clients were told. It has no I/O and no clock. Every check
// holds however long any process stalls: it uses only the order of what was observed.
package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// Span is an interval of the run's clock.
type Span struct{ Call, Return time.Duration }

// Tenure is one grant of a lock, and its end.
type Tenure struct {
	Client string
	Shared bool
	Token  uint64
	Grant  Span
	// Release is that of an unlock that succeeded. For any other end it begins
	// when the holder ceased to be sure of the lock, and Lapsed is set.
	Release Span
	Lapsed  bool
}

// Refusal is a try that failed because of the grant with the token Holder.
type Refusal struct {
	Client string
	Holder uint64
	Span
}

// Key is the history of one key, in pieces. The zero value is that of an unused key.
type Key struct {
	Tenures  []Tenure
	Refusals []Refusal

	start state // after the pieces that were checked
}

type verb string

const (
	grant   verb = "granted"
	release verb = "released"
	refuse  verb = "refused for"
)

type step struct {
	verb   verb
	client string
	token  uint64
	shared bool
}

func (s step) String() string {
	text := fmt.Sprintf("%s: %s %d", s.client, s.verb, s.token)
	if s.shared {
		text += " (shared)"
	}
	return text
}

// state is never changed in place, as porcupine requires.
type state struct {
	holders                []uint64 // sorted tokens
	exclusive              bool
	highest, lastExclusive uint64
}

func (s state) after(op step) (ok bool, _ state) {
	place, held := slices.BinarySearch(s.holders, op.token)
	switch {
	case op.verb == refuse:
		return held, s
	case op.verb == release && held:
		s.holders, s.exclusive = slices.Concat(s.holders[:place], s.holders[place+1:]), false
		return true, s
	case op.verb == release || held || s.exclusive:
		return false, s
	case op.shared:
		ok = op.token > s.lastExclusive
	default:
		ok = len(s.holders) == 0 && op.token > s.highest
		s.exclusive, s.lastExclusive = true, op.token
	}
	s.holders, s.highest = slices.Concat(s.holders[:place], []uint64{op.token}, s.holders[place:]), max(s.highest, op.token)
	return ok, s
}

func (s state) equal(other state) bool {
	return slices.Equal(s.holders, other.holders) && s.exclusive == other.exclusive && s.highest == other.highest && s.lastExclusive == other.lastExclusive
}

// checkPatience is far above what a piece takes, since tokens leave few orders to try.
const checkPatience = 2 * time.Minute

// Check has porcupine look for an order of the piece in which no two conflicting grants overlap, tokens
// rise and each refusal names a holder. It returns the number of operations, and begins the next piece.
// No operation may be under way, and no lock held.
func (k *Key) Check() (int, error) {
	operations, start := k.operations(), k.start
	for _, t := range k.Tenures {
		if k.start.highest = max(k.start.highest, t.Token); !t.Shared {
			k.start.lastExclusive = max(k.start.lastExclusive, t.Token)
		}
	}
	k.Tenures, k.Refusals = nil, nil
	if len(operations) == 0 {
		return 0, nil
	}
	verdict, info := porcupine.CheckOperationsVerbose(porcupine.Model{
		Init:  func() any { return start },
		Step:  func(s, op, _ any) (bool, any) { return s.(state).after(op.(step)) },
		Equal: func(a, b any) bool { return a.(state).equal(b.(state)) },
	}, operations, checkPatience)
	switch verdict {
	case porcupine.Ok:
		return len(operations), nil
	case porcupine.Unknown:
		return 0, fmt.Errorf("porcupine reached no verdict on %d operations in %v", len(operations), checkPatience)
	}
	return 0, fmt.Errorf("the history is not linearizable:\n%s", impasse(operations, info))
}

// operations are sorted by their calls. A lapsed tenure is taken to end as early as it may have. Refusals
// for it are therefore left out, like those for a grant whose answer never arrived.
func (k *Key) operations() (operations []porcupine.Operation) {
	add := func(op step, span Span) {
		operations = append(operations, porcupine.Operation{Input: op, Call: int64(span.Call), Return: int64(span.Return)})
	}
	exact := map[uint64]bool{}
	for _, t := range k.Tenures {
		exact[t.Token] = !t.Lapsed
		add(step{grant, t.Client, t.Token, t.Shared}, t.Grant)
		add(step{release, t.Client, t.Token, t.Shared}, t.Release)
	}
	for _, r := range k.Refusals {
		if exact[r.Holder] {
			add(step{verb: refuse, client: r.Client, token: r.Holder}, r.Span)
		}
	}
	slices.SortStableFunc(operations, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	return operations
}

// impasse shows the end of the longest order that the model accepts, and the operations that could not follow.
func impasse(operations []porcupine.Operation, info porcupine.LinearizationInfo) string {
	const shown = 6
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	var text strings.Builder
	show := func(mark string, op porcupine.Operation) {
		fmt.Fprintf(&text, "  %s %.4f s to %.4f s  %v\n", mark, time.Duration(op.Call).Seconds(), time.Duration(op.Return).Seconds(), op.Input)
	}
	for _, i := range longest[max(len(longest)-shown, 0):] {
		show("fits", operations[i])
	}
	for i, left := 0, shown; i < len(operations) && left > 0; i++ {
		if !slices.Contains(longest, i) {
			show("left", operations[i])
			left--
		}
	}
	return strings.TrimSuffix(text.String(), "\n")
}
