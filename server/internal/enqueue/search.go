package enqueue

import (
	"strings"

	"github.com/weft/weft/protocol"
)

// maxCountedNames bounds the memory of a search in a table whose every lock has a name of its own.
const maxCountedNames = 10_000

// Found is the outcome of a search.
type Found struct {
	Rows    []protocol.LockRow // the first of the matches
	Matches int
	// Names counts the matches by name. Uncounted says that there were more names.
	Names     map[string]*int
	Uncounted bool
}

// Search counts the held locks that a filter selects and that have text in their name, a field, their label or
// their host, and returns the first f.Limit of them. It works in turns, between which it calls pause, and stops if
// that returns false. While the table changes, a lock may count twice.
func (t *Table) Search(f *protocol.Filter, text string, pause func() bool) (Found, error) {
	limit, err := checkFilter(f)
	if err != nil {
		return Found{}, err
	}
	found := Found{Names: map[string]*int{}}
	var name string // locks of one name are neighbours
	var count *int
	visit := func(e *entry) {
		row := protocol.LockRow{Key: e.key, Mode: e.mode, Owner: protocol.OwnerID{Lease: e.lease.ID, Number: e.owner}, Identity: e.identity()}
		if !mentions(&row, text) || !selects(f, &row) {
			return
		}
		if found.Matches++; len(found.Rows) < limit {
			found.Rows = append(found.Rows, e.row())
		}
		if e.key.Name() != name {
			name = strings.Clone(e.key.Name()) // the key's memory may be used again
			count = found.counter(name)
		}
		*count++
	}
	var pattern path
	pattern.set(t.seed, f.Key, 0)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, tree := range t.rivalTrees(false) {
		t.walk(tree, &pattern, visit, pause)
	}
	return found, nil
}

func (f *Found) counter(name string) *int {
	count := f.Names[name]
	if count != nil {
		return count
	}
	if count = new(int); len(f.Names) < maxCountedNames {
		f.Names[name] = count
	} else {
		f.Uncounted = true
	}
	return count
}

func mentions(row *protocol.LockRow, text string) bool {
	if strings.Contains(row.Label, text) || strings.Contains(row.Host, text) {
		return true
	}
	for rest := row.Key; rest != ""; {
		var field string
		if field, _, rest = rest.Cut(); strings.Contains(field, text) {
			return true
		}
	}
	return false
}
