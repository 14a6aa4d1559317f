package raftlog

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/hashicorp/raft"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/journal"
)

func open(tb testing.TB, dir string) *Store {
	tb.Helper()
	s, err := Open(dir, func(err error) { tb.Error(err) })
	testenv.Check(tb, err)
	return s
}

func TestTheStoreMatchesAModelThroughRestartsAndCompaction(t *testing.T) {
	steps := rapid.SliceOfN(rapid.IntRange(0, 1<<16), 400, 400).Example(1)
	dir := t.TempDir()
	s := open(t, dir)
	var model []raft.Log
	next, term := uint64(1), uint64(0)
	for i, step := range steps {
		size := step / 16
		switch kind := (step + i) % 16; {
		case kind == 0:
			testenv.Check(t, s.Close())
			s = open(t, dir)
		case kind == 1:
			testenv.Check(t, s.Compact())
		case kind == 2 && len(model) > 0:
			cut := size % len(model)
			testenv.Check(t, s.DeleteRange(model[0].Index, model[cut].Index))
			model = model[cut+1:]
		case kind == 3 && len(model) > 0:
			cut := size % len(model)
			testenv.Check(t, s.DeleteRange(model[cut].Index, next-1))
			next, model = model[cut].Index, model[:cut]
		case kind == 4:
			term++
			testenv.Check(t, s.SetUint64([]byte("term"), term))
		default:
			if kind == 5 { // as after a snapshot from the leader
				next, model = next+10, nil
			}
			entry := raft.Log{Index: next, Term: term, Data: slices.Repeat([]byte{byte(i)}, 1+size*32)}
			if kind%2 == 0 {
				testenv.Check(t, s.StoreAhead([]*raft.Log{&entry}))
			} else {
				testenv.Check(t, s.StoreLog(&entry))
			}
			next, model = next+1, append(model, entry)
		}
		first, last := s.Span()
		if len(model) == 0 && last != 0 || len(model) > 0 && (first != model[0].Index || last != next-1) || testenv.Must(s.GetUint64([]byte("term"))) != term {
			t.Fatalf("step %d: the store has %d to %d, the model %d entries before %d", i, first, last, len(model), next)
		}
		for _, want := range model {
			var got raft.Log
			if err := s.GetLog(want.Index, &got); err != nil || got.Term != want.Term || string(got.Data) != string(want.Data) {
				t.Fatalf("step %d: entry %d differs: %v", i, want.Index, err)
			}
		}
	}
	testenv.Check(t, s.Close())
}

func TestAnEntryThatIsStoredAheadCountsOnlyAfterItsSync(t *testing.T) {
	dir, failures := t.TempDir(), make(chan error, 4)
	s := testenv.Must(Open(dir, func(err error) { failures <- err }))
	defer s.Close()
	testenv.Check(t, s.StoreAhead([]*raft.Log{{Index: 1}}))
	testenv.Check(t, s.AwaitSync(1))

	breakFilesIn(t, dir) // only the sync reports a failed write
	testenv.Check(t, s.StoreAhead([]*raft.Log{{Index: 2}}))
	testenv.Check(t, s.GetLog(2, new(raft.Log)))
	if s.AwaitSync(2) == nil || <-failures == nil {
		t.Error("an entry counts although its sync has failed")
	}
	if s.StoreAhead([]*raft.Log{{Index: 3}}) == nil || s.SetUint64([]byte("term"), 2) == nil || s.AwaitSync(2) == nil {
		t.Error("the store goes on after a failed sync")
	}
	testenv.Check(t, s.AwaitSync(1))
}

// breakFilesIn has this process's descriptors of a directory's files refuse every write.
func breakFilesIn(t *testing.T, dir string) {
	readOnly := testenv.Must(os.Open(os.DevNull))
	defer readOnly.Close()
	for _, entry := range testenv.Must(os.ReadDir("/proc/self/fd")) {
		if path, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil && filepath.Dir(path) == testenv.Must(filepath.EvalSymlinks(dir)) {
			testenv.Check(t, unix.Dup3(int(readOnly.Fd()), testenv.Must(strconv.Atoi(entry.Name())), unix.O_CLOEXEC))
		}
	}
}

func TestDamageToTheLastEntryOfAKilledMemberIsFound(t *testing.T) {
	live := t.TempDir()
	s := open(t, live)
	defer s.Close()
	testenv.Check(t, s.StoreLogs([]*raft.Log{{Index: 1, Data: []byte("first")}, {Index: 2, Data: []byte("last")}}))
	testenv.Eventually(t, "the loss of the entries to count as damage", func() bool {
		killed := t.TempDir()
		testenv.Check(t, os.CopyFS(killed, os.DirFS(live)))
		path := testenv.Must(filepath.Glob(filepath.Join(killed, "*.log")))[0]
		content := testenv.Must(os.ReadFile(path))
		clear(content[73:]) // as if they had never been written
		testenv.Check(t, os.WriteFile(path, content, 0o600))
		reopened, err := Open(killed, nil)
		if err == nil {
			reopened.Close()
		}
		_, isDamage := errors.AsType[*journal.DamageError](err)
		return isDamage
	})
}

func FuzzApply(f *testing.F) {
	f.Add(appendValue(appendDeletion(appendEntry(appendEntry(nil, entry{index: 1}), entry{index: 2, data: []byte("x")}), 1, 1), "term", []byte("1")))
	f.Fuzz(func(t *testing.T, block []byte) {
		c := content{values: map[string][]byte{}}
		_ = c.apply(block) // whatever it has taken must be whole
		for i, e := range c.entries {
			if e.index != c.entries[0].index+uint64(i) {
				t.Fatalf("entry %d has index %d", i, e.index)
			}
		}
	})
}
