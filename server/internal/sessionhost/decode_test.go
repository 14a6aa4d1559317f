package sessionhost

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/protocol"
)

// Stored sessions are found and opened by these hashes, and hold their values in this form.
func TestStoredFormsStay(t *testing.T) {
	i := parseID(strings.Repeat("A", protocol.SessionIDLength))
	if i.key.String() != "0af63df85a83995a" || [4]byte(i.digest[:]) != [4]byte{0x6d, 0xb6, 0x5f, 0xd5} {
		t.Errorf("the key is %v, and the digest %x", i.key, i.digest)
	}
	if values := withValue(withValue("", "a", "1"), "cart", "[]"); values != "\x04cart\x02[]\x01a\x011" {
		t.Errorf("the values are %q", values)
	}
}

func FuzzCookie(f *testing.F) {
	f.Add("theme=dark; weft_shop=" + newID().text() + "; x")
	f.Add("weft_shop=" + strings.Repeat("\n", protocol.SessionIDLength))
	f.Fuzz(func(t *testing.T, field string) {
		text, ok := protocol.FindSessionID(field, "weft_shop")
		if inICM, _ := protocol.FindSessionID([]byte(field), "weft_shop"); string(inICM) != text || ok && !strings.Contains(field, "weft_shop="+text) {
			t.Fatalf("the worker finds %q, and the ICM %q", text, inICM)
		}
		if i := parseID(text); i != (id{}) && (i.text() != text || i.key <= 0) {
			t.Fatalf("%q is taken for %q", text, i.text())
		}
	})
}

func FuzzValues(f *testing.F) {
	f.Add("\x04cart\x02[]\x01a\x011", "cart", "null", "a")
	f.Fuzz(func(t *testing.T, values, name, value, other string) {
		changed := withValue(values, name, value)
		if valueOf(changed, name) != value || other != name && valueOf(changed, other) != valueOf(values, other) {
			t.Fatalf("%q became %q", values, changed)
		}
	})
}

func TestSessionsEndNeitherEarlyNorLateAndSeldomWrite(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		idle, lifetime := rapid.Int64Range(10, 1000).Draw(t, "idle"), rapid.Int64Range(10, 10_000).Draw(t, "lifetime")
		p := Policy{Idle: time.Duration(idle) * time.Millisecond, Lifetime: time.Duration(lifetime) * time.Millisecond}
		s, i := new(protocol.Session), newID()
		p.issue(s, &i, 0)
		var now, writes int64
		for _, pause := range rapid.SliceOf(rapid.Int64Range(0, idle*5/4)).Draw(t, "pauses") {
			now += pause
			alive := p.admits(s, &i, now)
			if !alive && pause < idle && now < lifetime || alive && (pause > idle+idle/10 || now >= lifetime) {
				t.Fatalf("at %d, after a pause of %d, alive is %t", now, pause, alive)
			} else if !alive {
				return
			}
			if p.due(s, now) {
				s, writes = p.used(s, now), writes+1
			}
			if writes > now/(idle/10) {
				t.Fatalf("%d writes by %d", writes, now)
			}
		}
	})
}
