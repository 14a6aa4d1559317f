package sqlstore

import (
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/session/keeper"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

func samples() []protocol.Session {
	small := protocol.Session{Issued: 1_800_000_000_000, Digest: [32]byte{1, 31: 2}, Former: [8]byte{3, 7: 4}, Stamp: 1<<63 + 5, Values: "\x04cart\x09[\"linen\"]"}
	large := small
	large.Values = strings.Repeat(small.Values, 100)
	return []protocol.Session{small, large}
}

// What a release has stored must stay readable, so add lines to the file and change none.
func TestStoredFormat(t *testing.T) {
	lines := strings.Fields(string(testenv.Must(os.ReadFile("testdata/format.golden"))))
	for i, want := range samples() {
		var got protocol.Session
		if err := decode(testenv.Must(hex.DecodeString(lines[i])), &got); err != nil || got != want {
			t.Errorf("line %d is %+v, %v; today's encoding is %x", i+1, got, err, encode(&want))
		}
	}
	if got := hex.EncodeToString(encode(&samples()[0])); got != lines[0] {
		t.Errorf("a small session is stored as %s", got)
	}
	if large := samples()[1]; len(encode(&large)) > len(large.Values)/10 {
		t.Error("a large session is not compressed")
	}
}

func FuzzDecode(f *testing.F) {
	for _, s := range samples() {
		f.Add(encode(&s))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second protocol.Session
		if decode(data, &first) != nil {
			return
		}
		if err := decode(encode(&first), &second); err != nil || first != second {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func open(t *testing.T, db *store.Store, token uint64) *Store {
	s := New(t.Context(), db, func(context.Context) (uint64, error) { return token, nil }, slog.New(slog.DiscardHandler))
	testenv.Must(s.Recover())
	return s
}

func TestStore(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		db := storetest.Open(t, at)
		s, later := open(t, db, 1), time.Now().Add(time.Hour).UnixMilli()
		const each = pageRows + 23
		want := map[keeper.Name]*protocol.Session{}
		var names []keeper.Name
		var changes []keeper.Change
		for i := range 2 * each {
			name, session := keeper.Name{App: []string{"a", "b"}[i%2], Key: protocol.SessionKey(1<<62 + i/2)}, samples()[i/2%2]
			session.Created, session.Used, session.Expires = 1, 2, later
			want[name], names, changes = &session, append(names, name), append(changes, keeper.Change{Name: name, Session: &session, New: true})
		}
		testenv.Check(t, s.Write(changes))

		want[names[1]].User, want[names[2]].Expires, want[names[3]].Used = "alice", 5, 3
		delete(want, names[0])
		testenv.Check(t, s.Write([]keeper.Change{{Name: names[0]}, {Name: names[1], Session: want[names[1]]}, {Name: names[2], Session: want[names[2]]},
			{Name: names[3], Session: want[names[3]], SameIndexed: true}}))
		if !reflect.DeepEqual(testenv.Must(s.Read(names)), want) {
			t.Error("the sessions did not come back as they were written")
		}
		if counts := testenv.Must(s.Counts()); counts["a"] != each-1 || counts["b"] != each {
			t.Errorf("the counts are %v", counts)
		}
		if expired := testenv.Must(s.Expired(5, 10)); len(expired) != 1 || expired[0] != names[2] {
			t.Errorf("expired: %v", expired)
		}
		for filter, rows := range map[protocol.SessionFilter]int{
			{}: 2*each - 2, {App: "b"}: each, {User: "alice"}: 1, {App: "a", User: "alice"}: 0, {Handle: names[4].Key}: 2, {App: "a", Handle: names[4].Key}: 1,
		} {
			listed := 0
			for next, more := filter, true; more; more = next.After.Handle != 0 {
				page := testenv.Must(s.List(t.Context(), next))
				listed, next.After = listed+len(page.Sessions), page.Next
			}
			if listed != rows {
				t.Errorf("%+v lists %d, not %d", filter, listed, rows)
			}
		}

		testenv.Check(t, db.Change(t.Context(), func(tx *store.Tx) error {
			_, err := tx.Exec(`UPDATE sessions SET data = $1 WHERE user_name = 'alice'`, []byte{9})
			return err
		}))
		if damaged := testenv.Must(s.Read(names[1:2]))[names[1]]; *damaged != (protocol.Session{Expires: later}) {
			t.Errorf("a damaged session reads as %+v", damaged)
		}
		if open(t, db, 2); !errors.Is(s.Write([]keeper.Change{{Name: names[3]}}), store.ErrFenced) {
			t.Error("a deposed service has written")
		}
	})
}
