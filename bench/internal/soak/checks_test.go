package soak

import (
	"bytes"
	"errors"
	"io"
	"runtime/pprof"
	"testing"
)

func TestATallyFindsLossAndDuplicates(t *testing.T) {
	for count, wrong := range map[string]bool{"1": true, "2": false, "3": false, "4": true, "": true} {
		var counter tally
		for _, outcome := range []error{nil, io.EOF, nil} {
			counter.added(outcome)
		}
		if err := counter.read(count); errors.Is(err, errWrong) != wrong {
			t.Errorf("two writes and a doubtful one, read as %q: %v", count, err)
		}
	}
	counter := tally{2, 3}
	if counter.read("3") != nil || counter.read("2") == nil {
		t.Error("a doubtful write may vanish after it was read")
	}
}

func TestASequenceFindsLossAndDuplicates(t *testing.T) {
	for _, c := range []struct {
		number, acknowledged int
		missed, wrong        bool
	}{
		{6, 5, false, false}, {8, 5, false, false}, {8, 7, true, false},
		{8, 7, false, true}, {5, 4, false, true}, {4, 3, true, true},
	} {
		seen := sequence{last: 5, missed: c.missed}
		if err := seen.received(c.number, c.acknowledged); errors.Is(err, errWrong) != c.wrong {
			t.Errorf("%+v after 5: %v", c, err)
		}
	}
}

func TestAProfileCountsGoroutines(t *testing.T) {
	const parked = 50
	release := make(chan struct{})
	defer close(release)
	for range parked {
		go func() { <-release }()
	}
	var profile bytes.Buffer
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 0); err != nil {
		t.Fatal(err)
	}
	if total, err := profileTotal(profile.Bytes()); err != nil || total <= parked || total > 2*parked {
		t.Errorf("got %d, %v", total, err)
	}
}
