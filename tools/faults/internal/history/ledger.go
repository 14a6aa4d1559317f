package history

import (
	"fmt"
	"strconv"
	"strings"
)

// Outcome is what a writer knows of a write.
type Outcome int

// The outcomes.
const (
	Unknown Outcome = iota // it may take effect, even later
	Acknowledged
	Refused // it must not take effect
)

// Ledger is what one writer knows of a list, to which it appends the numbers from 0 on.
type Ledger struct {
	outcomes []Outcome
	seen     []string // at the last read
}

// Next returns the number to write next.
func (l *Ledger) Next() int { return len(l.outcomes) }

// Wrote records the outcome of writing Next.
func (l *Ledger) Wrote(outcome Outcome) { l.outcomes = append(l.outcomes, outcome) }

// Read checks the list, as it was read after all those writes: numbers with spaces between.
func (l *Ledger) Read(text string) error {
	list := strings.Fields(text)
	found, lastAcknowledged := make([]bool, len(l.outcomes)), -1
	for _, entry := range list {
		number, err := strconv.Atoi(entry)
		switch {
		case err != nil || number < 0 || number >= len(found):
			return fmt.Errorf("%q was never written", entry)
		case found[number]:
			return fmt.Errorf("write %d took effect twice", number)
		case l.outcomes[number] == Refused:
			return fmt.Errorf("write %d was refused and took effect", number)
		case number < lastAcknowledged && l.outcomes[number] == Acknowledged:
			return fmt.Errorf("write %d took effect after write %d", number, lastAcknowledged)
		case l.outcomes[number] == Acknowledged:
			lastAcknowledged = number
		}
		found[number] = true
	}
	for number, outcome := range l.outcomes {
		if outcome == Acknowledged && !found[number] {
			return fmt.Errorf("write %d was acknowledged and is lost", number)
		}
	}
	for i, entry := range l.seen {
		if i >= len(list) || list[i] != entry {
			return fmt.Errorf("write %s was read and is lost", entry)
		}
	}
	l.seen = list
	return nil
}
