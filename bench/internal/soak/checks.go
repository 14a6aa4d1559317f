package soak

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

// errWrong marks an answer that no kill excuses.
var errWrong = errors.New("wrong answer")

func same(got, want []byte) error {
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%w: got %.40q of %d bytes, not %.40q of %d", errWrong, got, len(got), want, len(want))
	}
	return nil
}

// tally is what a durable counter may hold: each acknowledged addition once, and any that failed.
type tally struct{ least, most int }

func (t *tally) added(err error) {
	if t.most++; err == nil {
		t.least++
	}
}

func (t *tally) read(text string) error {
	switch count, err := strconv.Atoi(text); {
	case err != nil:
		return fmt.Errorf("%w: %.40q is no count", errWrong, text)
	case count < t.least:
		return fmt.Errorf("%w: a write is lost; the count is %d, not at least %d", errWrong, count, t.least)
	case count > t.most:
		return fmt.Errorf("%w: a write counts twice; the count is %d, not at most %d", errWrong, count, t.most)
	default:
		t.least = count
		return nil
	}
}

// sequence is what a subscriber has seen of numbered messages.
type sequence struct {
	last   int
	missed bool // it has been told of a gap since last
}

// received takes a message's number, and that of the latest earlier one that the server acknowledged.
func (s *sequence) received(number, acknowledged int) error {
	before := *s
	*s = sequence{last: max(number, s.last)}
	switch {
	case number <= before.last:
		return fmt.Errorf("%w: message %d came after %d", errWrong, number, before.last)
	case acknowledged > before.last && !before.missed:
		return fmt.Errorf("%w: message %d was lost without notice", errWrong, acknowledged)
	}
	return nil
}
