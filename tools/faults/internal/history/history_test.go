package history

import (
	"strings"
	"testing"
	"time"
)

func held(token uint64, from, to time.Duration) Tenure {
	return Tenure{Token: token, Grant: Span{from, from + 1}, Release: Span{to, to + 1}}
}

func shared(t Tenure) Tenure { t.Shared = true; return t }
func lapsed(t Tenure) Tenure { t.Lapsed = true; return t }

func TestLockHistories(t *testing.T) {
	refused := func(holder uint64, at time.Duration) []Refusal {
		return []Refusal{{Holder: holder, Span: Span{at, at + 1}}}
	}
	for name, test := range map[string]struct {
		Key
		right bool
	}{
		"in turn":                        {Key{Tenures: []Tenure{held(1, 0, 10), held(2, 20, 30)}}, true},
		"granted during the unlock":      {Key{Tenures: []Tenure{held(1, 0, 10), held(2, 10, 30)}}, true},
		"readers together":               {Key{Tenures: []Tenure{shared(held(2, 0, 30)), shared(held(1, 10, 20))}}, true},
		"refused for a holder":           {Key{Tenures: []Tenure{held(1, 0, 10)}, Refusals: refused(1, 5)}, true},
		"refused for a lapsed holder":    {Key{Tenures: []Tenure{lapsed(held(1, 0, 10))}, Refusals: refused(1, 50)}, true},
		"refused for an unanswered call": {Key{Tenures: []Tenure{held(1, 0, 10)}, Refusals: refused(2, 50)}, true},
		"two writers":                    {Key{Tenures: []Tenure{held(1, 0, 30), held(2, 10, 20)}}, false},
		"a writer beside a reader":       {Key{Tenures: []Tenure{shared(held(1, 0, 30)), held(2, 10, 20)}}, false},
		"a reader beside a writer":       {Key{Tenures: []Tenure{held(1, 0, 30), shared(held(2, 10, 20))}}, false},
		"granted before the lapse":       {Key{Tenures: []Tenure{lapsed(held(1, 0, 30)), held(2, 10, 20)}}, false},
		"a falling token":                {Key{Tenures: []Tenure{held(2, 0, 10), held(1, 20, 30)}}, false},
		"a token again":                  {Key{Tenures: []Tenure{shared(held(1, 0, 10)), held(1, 20, 30)}}, false},
		"a reader's falling token":       {Key{Tenures: []Tenure{held(2, 0, 10), shared(held(1, 20, 30))}}, false},
		"a released lock is back":        {Key{Tenures: []Tenure{held(1, 0, 10)}, Refusals: refused(1, 50)}, false},
	} {
		if _, err := test.Check(); (err == nil) != test.right {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTokensMustRiseFromPieceToPiece(t *testing.T) {
	key := Key{Tenures: []Tenure{held(5, 0, 10)}}
	if count, err := key.Check(); count != 2 || err != nil {
		t.Fatal(count, err)
	}
	key.Tenures = []Tenure{held(4, 20, 30)}
	if _, err := key.Check(); err == nil || !strings.Contains(err.Error(), "granted 4") {
		t.Errorf("got %v", err)
	}
}

func TestLedgers(t *testing.T) {
	for reads, want := range map[string]string{
		"0 3":         "",
		"0 3|0 3 1":   "",
		"0 1":         "write 3 was acknowledged and is lost",
		"0 3 3":       "write 3 took effect twice",
		"0 2 3":       "write 2 was refused and took effect",
		"3 0":         "write 0 took effect after write 3",
		"0 3 4":       `"4" was never written`,
		"0 1 3|0 3":   "write 1 was read and is lost",
		"0 3 token-1": `"token-1" was never written`,
	} {
		var ledger Ledger
		for _, outcome := range []Outcome{Acknowledged, Unknown, Refused, Acknowledged} {
			ledger.Wrote(outcome)
		}
		var got string
		for read := range strings.SplitSeq(reads, "|") {
			if err := ledger.Read(read); err != nil {
				got = err.Error()
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", reads, got, want)
		}
	}
}

func TestTheCounterFencesOldTokensButNotRepeatedOnes(t *testing.T) {
	var c Counter
	old, _ := c.Read(1)
	current, _ := c.Read(2)
	if admitted, err := c.Write(2, current+1); !admitted || err != nil {
		t.Fatal(admitted, err)
	}
	if admitted, _ := c.Write(1, old+1); admitted {
		t.Error("an old token wrote")
	}
	if _, admitted := c.Read(1); admitted {
		t.Error("an old token read")
	}
	if _, err := c.Write(2, old+1); err == nil {
		t.Error("a second holder of one token went unnoticed")
	}
}
