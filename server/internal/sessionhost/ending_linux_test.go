package sessionhost

import (
	"database/sql"
	"path/filepath"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
)

var order = client.Exclusive("orders", "42")

func (w *worker) beginWithLock(t *testing.T) (cookie string) {
	t.Helper()
	cookie = w.begin(t, "1")
	_, err := w.visit(cookie).Lock(t.Context(), order, "")
	must(t, err)
	return cookie
}

func TestRepeatedUnlockUndoesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*Visit) error
		err       error
		value     string
	}{
		"change": {func(v *Visit) error { return v.Set(t.Context(), "n", "2") }, nil, "2"},
		"logout": {func(v *Visit) error { return v.Logout(t.Context()) }, ErrEnded, ""},
		"login":  {func(v *Visit) error { return v.Login(t.Context(), "alice") }, ErrEnded, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, central.Options{})
			a, b := s.worker("shop"), s.worker("shop")
			b.Idle = time.Minute // so that a has a use to store
			cookie := b.beginWithLock(t)
			var broken, overtaken bool
			a.passes = func(r *protocol.SessionRequest) bool {
				if r.Op == protocol.SessionUnlock && !broken {
					broken = true
					(*a.latest.Load()).Close()
					return false
				} else if r.Op == protocol.SessionTake && broken && !overtaken {
					overtaken = true
					is(t, c.meanwhile(b.visit(cookie)), nil)
				}
				return true
			}
			is(t, a.visit(cookie).Unlock(t.Context(), order), c.err)
			b.expect(t, cookie, c.value)
		})
	}
}

func TestLogoutEndsWhatHasExpiredOnlyHere(t *testing.T) {
	s := start(t, central.Options{})
	lenient, strict := s.worker("shop"), s.worker("shop")
	strict.Lifetime = time.Millisecond
	cookie := lenient.beginWithLock(t)
	testenv.Eventually(t, "the session to expire", func() bool { return testenv.Must(strict.visit(cookie).Get(t.Context(), "n")) == "" })
	must(t, strict.visit(cookie).Logout(t.Context()))
	lenient.expect(t, cookie, "")
	lenient.beginWithLock(t)
}

func TestRefusedLockBeginsNoSession(t *testing.T) {
	w := start(t, central.Options{MaxSessions: 2}).worker("shop")
	w.beginWithLock(t)
	refused := w.visit("")
	_, err := refused.Lock(t.Context(), order, "")
	if is(t, err, client.ErrConflict); refused.Reply().SetCookie {
		t.Error("the reply sets a cookie")
	}
	w.begin(t, "the second")
}

func TestEnsureLeavesASessionAlone(t *testing.T) {
	w := start(t, central.Options{}).worker("shop")
	first := w.visit("")
	must(t, first.Ensure(t.Context()))
	login := w.visit(first.Reply().ID)
	must(t, login.Login(t.Context(), "alice"))
	again := w.visit(login.Reply().ID)
	must(t, again.Ensure(t.Context()))
	if user := testenv.Must(again.User(t.Context())); !first.Reply().SetCookie || again.Reply().SetCookie || user != "alice" {
		t.Errorf("the replies have %+v and %+v, and the user is %q", first.Reply(), again.Reply(), user)
	}
}

func TestUnusedSessionsLeaveTheWorker(t *testing.T) {
	s := start(t, central.Options{})
	w := s.worker("shop")
	active, unused := w.begin(t, "active"), w.begin(t, "unused")
	for range idleTicks + 1 {
		w.expect(t, active, "active")
		w.Host.countTick()
	}
	if w.Host.peek(parseID(active).key) == nil || w.Host.peek(parseID(unused).key) != nil {
		t.Error("the worker does not have just the active session")
	}
	testenv.Eventually(t, "one session to be held", func() bool { return s.Stats().Locks == 1 })
	w.expect(t, unused, "unused")
}

func TestLocksWithoutASessionEnd(t *testing.T) {
	s := start(t, central.Options{})
	w := s.worker("shop")
	orphaned, kept := w.beginWithLock(t), w.begin(t, "1")
	_, err := w.visit(kept).Lock(t.Context(), client.Exclusive("orders", "43"), "")
	must(t, err)
	w.Host.Leave()
	must(t, s.Close())
	db := testenv.Must(sql.Open("sqlite", filepath.Join(s.options.Dir, "system.db")))
	testenv.Must(db.ExecContext(t.Context(), `DELETE FROM sessions WHERE number = $1`, int64(parseID(orphaned).key)))
	must(t, db.Close())
	s.Server = testenv.Must(central.Open(s.options))
	testenv.Eventually(t, "one lock to be left", func() bool { return s.Stats().Locks == 1 })
	s.worker("shop").beginWithLock(t)
}
