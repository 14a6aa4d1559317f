package sessions

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestCookiesAndTheirWorkers(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Config: "app.workers = 3"})
	b := &browser{url: s.URL}
	b.expect(t, "/get", "", 200, "")
	b.expect(t, "/set", "note=", 200, "")
	b.expect(t, "/logout", "", 200, "")
	b.expect(t, "/set", "note="+strings.Repeat("x", 64<<10), 500, "the limit is 65536")
	b.expect(t, "/late", "note=late", 200, "too late to set the session's cookie")
	b.expect(t, "/delete", "", 200, "")
	b.expect(t, "/user", "", 200, "")
	if b.cookie != "" || len(listed(s)) != 0 {
		t.Fatal("a visitor who stored nothing has a session")
	}

	first := b.expect(t, "/set", "note=confidential", 200, "")
	if c := first.cookie; c.Name != "weft_subject" || !c.HttpOnly || c.SameSite != http.SameSiteLaxMode || c.Secure || first.header.Get("Cache-Control") != "no-store" {
		t.Errorf("the first reply has %v", first.header)
	}
	id := first.cookie.Value
	for _, bad := range []string{"", "x", strings.Repeat("A", len(id)), strings.Repeat("!", len(id)), id[:16] + strings.Repeat("A", 32), id + strings.Repeat("A", 8000)} {
		forger := &browser{url: s.URL, cookie: "weft_subject=" + bad}
		forger.expect(t, "/get", "", 200, "")
		if given := forger.expect(t, "/set", "note=mine", 200, "").cookie.Value; given == bad || given[:16] == id[:16] {
			t.Errorf("the ID %.60q was adopted", bad)
		}
		forger.expect(t, "/logout", "", 200, "")
	}

	home := b.expect(t, "/get", "", 200, "confidential").worker
	before := *b
	b.header = http.Header{"X-Forwarded-Proto": {"https"}}
	if c := b.expect(t, "/login", "user=alice", 200, "").cookie; !c.Secure || c.Value == id {
		t.Errorf("a login behind a TLS proxy sets %v", c)
	}
	before.expect(t, "/get", "", 200, "")
	before.expect(t, "/user", "", 200, "")
	for range 10 {
		if r := b.expect(t, "/get", "", 200, "confidential"); r.worker != home || r.header.Get("Vary") != "Cookie" {
			t.Fatalf("the session was on worker %d, and now: %v", home, r.header)
		}
	}
	b.expect(t, "/late", "note=confidential, streamed", 200, "<nil>")
	must(t, syscall.Kill(home, syscall.SIGKILL))
	testenv.Eventually(t, "another worker to have the session", func() bool { return b.do("/get", "").body == "confidential, streamed" })

	listing := s.Run("sessions") + s.Run("sessions", "--json")
	if contains(t, listing, "subject", "alice"); strings.Contains(listing, "confidential") || strings.Contains(listing, id[:8]) {
		t.Errorf("the listing gives too much away:\n%s", listing)
	}
	b.expect(t, "/delete", "", 200, "")
	b.expect(t, "/get", "", 200, "")
	b.expect(t, "/user", "", 200, "alice")
	b.expect(t, "/set", "note=again", 200, "")
	handle := listed(s, "--user", "alice")[0].Handle.String()
	for _, bad := range [][]string{{}, {"--all"}, {"--app", "subject"}, {id}, {"0000000000000001"}} {
		if output, err := s.Command(append([]string{"sessions", "end"}, bad...)...).CombinedOutput(); err == nil || strings.Contains(string(output), id) {
			t.Errorf("weft sessions end %v: %s", bad, output)
		}
	}
	contains(t, s.Run("sessions", "end", handle), "1 session ended")
	b.expect(t, "/get", "", 200, "")
	s.AwaitListing("audit --action sessions", handle, "1 ended")
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	const idle, lifetime = 5 * time.Second, 12 * time.Second
	s := systemtest.Up(t, systemtest.Options{App: subject, Args: []string{"-idle", idle.String(), "-lifetime", lifetime.String()}})
	active, absent, began := &browser{url: s.URL}, &browser{url: s.URL}, time.Now()
	active.expect(t, "/login", "user=active", 200, "")
	absent.expect(t, "/set", "note=here", 200, "")
	pace := time.Tick(idle / 10)
	go func() {
		for ticks := time.Tick(idle / 10); t.Context().Err() == nil; <-ticks {
			active.do("/static", "") // which does not look at its session
		}
	}()
	for _, left := range []int{1, 0} {
		testenv.Eventually(t, "a session to end", func() bool {
			<-pace
			return len(listed(s)) <= left
		})
		absent.expect(t, "/get", "", 200, "")
	}
	if lived := time.Since(began); lived < lifetime {
		t.Errorf("the active session ended after %v", lived)
	}
}

func TestPausedHolderServesNothingStale(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Config: "app.hang_timeout = \"5m\""})
	here := &browser{url: s.URL}
	holder := here.expect(t, "/set", "note=old", 200, "").worker
	there := &browser{url: join(t, s, systemtest.Options{Flags: []string{"--instance", "other"}}).URL, cookie: here.cookie}
	must(t, syscall.Kill(holder, syscall.SIGSTOP))
	testenv.Eventually(t, "the holder to stop", func() bool { return systemtest.EveryThread(holder, "T") })
	testenv.Eventually(t, "the holder's lease to end", func() bool { return there.do("/set", "note=new").status == 200 })
	read := make(chan reply)
	go func() { read <- here.do("/get", "") }()
	testenv.Eventually(t, "a request to wait for the holder", func() bool { return strings.Contains(s.Run("requests"), "/get") })
	must(t, syscall.Kill(holder, syscall.SIGCONT))
	if r := <-read; r.body != "new" || r.worker != holder {
		t.Errorf("worker %d answers %d %q", r.worker, r.status, r.body)
	}
}

func TestNoReplySucceedsWithoutItsWrite(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Private(t)
	b := &browser{url: systemtest.Up(t, systemtest.Options{App: subject, Database: postgres.URL(t)}).URL}
	b.expect(t, "/careless", "note=first", 200, "saved")
	postgres.Stop(t)
	b.expect(t, "/careless", "note=second", 503, "could not be stored")
	b.expect(t, "/set", "note=second", 500, "the session is not available")
	b.expect(t, "/late", "note=second", 0, "EOF")
	b.expect(t, "/static", "", 200, "")
	postgres.Start(t)
	testenv.Eventually(t, "the session to be as it was", func() bool { return b.do("/get", "").body == "first" })
}
