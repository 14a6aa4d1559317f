package ledger_test

import (
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/ledger"
	"github.com/weft/weft/server/internal/daemon/ledger/ledgertest"
)

var update = flag.Bool("update", false, "rewrite the golden file; only for a new version of the format")

const slots = 3

// describe returns all that a ledger holds.
func describe(l *ledger.Ledger) string {
	var text strings.Builder
	line := func(values ...any) {
		encoded := string(testenv.Must(json.Marshal(values)))
		text.WriteString(strings.NewReplacer("[]", "null", `""`, "null").Replace(encoded) + "\n")
	}
	for _, d := range l.Daemons() {
		line(d, d.Mailbox.Mails(), d.Parked.Mails())
	}
	for _, s := range l.Senders() {
		for slot := range uint32(slots) {
			line(s.ID, s.Expires, l.Slot(ledger.Ticket{Sender: s.ID, Slot: slot}))
		}
	}
	line(l.Held())
	return text.String()
}

// example returns a ledger with every field in use, and its batches.
func example() (*ledger.Ledger, [][]byte) {
	l := ledger.New()
	from := protocol.DaemonCaller{Token: "admin", Tenant: "100", User: "alice", Daemon: "peer"}
	ticket := ledger.Ticket{Sender: ledger.SenderID{1, 2}, Slot: 2, Seq: 300}
	failure := &protocol.DaemonFailure{Code: 103, Reason: "why", Time: time.UnixMicro(1e15).UTC(), Event: "message", MessageID: "one-1", Parked: true, Stack: "main"}
	d := &ledger.Daemon{ID: "one", Holder: protocol.LeaseID{9}, Failure: failure, Saved: []byte("saved"), Topics: []string{"news"},
		Charter:  ledger.Charter{Serial: 1, App: "shop", Class: "counter", Name: "eu", Autostart: true, Creator: from, Created: 2e15, Params: []byte("params"), Starter: ticket},
		Progress: ledger.Progress{Phase: ledger.Started, Stopping: true, OwesError: true, NotBefore: 3e15, Attempts: 1, Events: 4, Errors: 5, Missed: 6, LastNumber: 7},
		Timers:   []ledger.Timer{{Name: "tick", Number: 3, Due: 4e15, Attempts: 2, Data: []byte("timer")}}}
	d.Mailbox.Push(&ledger.Mail{Kind: protocol.DaemonEventMessage, Number: 4, Data: []byte("consumed")})
	d.Mailbox.Push(&ledger.Mail{Kind: protocol.DaemonEventStop, Number: 5, Name: "news", At: 5e15, From: from, Ticket: ticket})
	d.Parked.Push(&ledger.Mail{Kind: protocol.DaemonEventTimer, Number: 1, Data: []byte("parked"), Failure: failure})
	gone := &ledger.Daemon{ID: "two", Charter: ledger.Charter{Serial: 2}}
	l.Add(d)
	l.Add(gone)
	s := l.AddSender(ticket.Sender, 6e15)
	l.SetSlot(s, 1, &ledger.Slot{Seq: 8, Pending: true})
	first := l.Seal(nil)

	d.Mailbox.Pop()
	l.Change(d, 0)
	l.Remove(gone)
	l.SetSlot(s, 1, nil)
	l.SetSlot(s, 2, &ledger.Slot{Seq: 300, Outcome: protocol.DaemonOutcome{ID: "one", Number: 4, Data: []byte("reply"),
		Err: &protocol.DaemonError{Reason: protocol.DaemonFailed, MayHaveRun: true, Message: "parked"}}})
	return l, [][]byte{first.Records, l.Seal(nil).Records}
}

func TestTheStoredFormatStaysTheSame(t *testing.T) {
	const path = "testdata/format1.golden"
	l, batches := example()
	written := fmt.Sprintf("%x\n%x\n", batches[0], batches[1])
	if *update {
		testenv.Check(t, os.WriteFile(path, []byte(written), 0o644))
	}
	golden := string(testenv.Must(os.ReadFile(path)))
	if written != golden {
		t.Errorf("the batches are\n%swant\n%s", written, golden)
	}
	var disk ledgertest.Disk
	for i, line := range strings.Fields(golden) {
		disk.Store(&ledger.Batch{Number: uint64(i + 1), Records: testenv.Must(hex.DecodeString(line))})
	}
	if got := describe(testenv.Must(disk.Recover())); got != describe(l) {
		t.Errorf("the golden file holds\n%swant\n%s", got, describe(l))
	}
}

func TestDamageIsNamed(t *testing.T) {
	_, batches := example()
	for want, log := range map[string][]ledger.Batch{
		"the batch 3 follows the batch 1": {{Number: 1, Records: batches[0]}, {Number: 3, Records: batches[1]}},
		"a newer Weft":                    {{Number: 1, Records: []byte{2}}},
		"ends inside a field":             {{Number: 1, Records: batches[0][:40]}},
		"consumes more messages":          {{Number: 1, Records: batches[0]}, {Number: 2, Records: batches[1]}, {Number: 3, Records: batches[1]}, {Number: 4, Records: batches[1]}},
	} {
		if _, err := (&ledgertest.Disk{Log: log}).Recover(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Recovery gives back the ledger after every batch, wherever in a checkpoint that falls.
func TestRecoveryAfterEveryBatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var disk ledgertest.Disk
		l, serial := ledger.New(), uint64(0)
		data := func(t *rapid.T) []byte { // large ones spread a checkpoint over several batches
			return make([]byte, rapid.SampledFrom([]int{1, 2, 3, 40, 40, 40, 40, 520 << 10}).Draw(t, "size"))
		}
		change := func(parts ledger.Parts, do func(*rapid.T, *ledger.Daemon)) func(*rapid.T) {
			return func(t *rapid.T) {
				if all := l.Daemons(); len(all) > 0 {
					d := all[rapid.IntRange(0, len(all)-1).Draw(t, "daemon")]
					if do(t, d); !d.Removed() {
						d.Events++
						l.Change(d, parts)
					}
				}
			}
		}
		seal := func(t *rapid.T) {
			l.LeastLog = 1
			disk.Store(l.Seal(nil))
			recovered, err := disk.Recover()
			if err != nil || !same(recovered, l) {
				t.Fatalf("recovered (%v)\n%.3000s\nwant\n%.3000s", err, describe(recovered), describe(l))
			}
			if rapid.IntRange(0, 5).Draw(t, "crash") == 0 {
				l = recovered
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(*rapid.T) {
				serial++
				l.Add(&ledger.Daemon{ID: fmt.Sprint(serial), Charter: ledger.Charter{Serial: serial}})
			},
			"remove": change(0, func(_ *rapid.T, d *ledger.Daemon) { l.Remove(d) }),
			"save":   change(ledger.PartSaved, func(t *rapid.T, d *ledger.Daemon) { d.Saved = data(t) }),
			"push": change(0, func(_ *rapid.T, d *ledger.Daemon) {
				for range 3 {
					d.LastNumber++
					d.Mailbox.Push(&ledger.Mail{Number: d.LastNumber, Data: []byte{byte(d.LastNumber)}})
				}
			}),
			"take": change(0, func(t *rapid.T, d *ledger.Daemon) {
				every := rapid.Uint64Range(1, 3).Draw(t, "every")
				d.Mailbox.Take(func(m *ledger.Mail) bool { return m.Number%every == 0 })
			}),
			"slot": func(t *rapid.T) {
				id := ledger.SenderID{rapid.ByteRange(0, 1).Draw(t, "sender")}
				if s := l.Sender(id); s == nil {
					l.AddSender(id, 0)
				} else if slot := rapid.Uint32Range(0, slots).Draw(t, "slot"); slot == slots {
					l.RemoveSender(s)
				} else {
					l.SetSlot(s, slot, &ledger.Slot{Seq: serial, Outcome: protocol.DaemonOutcome{Data: data(t)}})
				}
			},
			"seal": seal, "seal again": seal, "seal once more": seal,
		})
	})
}

// same compares the ledgers of TestRecoveryAfterEveryBatch, whose large data is all zeros.
func same(a, b *ledger.Ledger) bool {
	outline := func(l *ledger.Ledger) (text string) {
		for _, d := range l.Daemons() {
			text += fmt.Sprintln(d.ID, d.Progress, len(d.Saved), string(testenv.Must(json.Marshal(d.Mailbox.Mails()))))
		}
		for _, s := range l.Senders() {
			for slot := range uint32(slots) {
				if held := l.Slot(ledger.Ticket{Sender: s.ID, Slot: slot}); held != nil {
					text += fmt.Sprintln(s.ID, slot, held.Seq, len(held.Outcome.Data))
				}
			}
		}
		return fmt.Sprint(text, len(l.Senders()), l.Held())
	}
	return outline(a) == outline(b)
}

func TestTheLogStaysShort(t *testing.T) {
	var disk ledgertest.Disk
	l := ledger.New()
	l.LeastLog = 64 << 10
	var all []*ledger.Daemon
	for i := range 600 {
		all = append(all, &ledger.Daemon{ID: fmt.Sprint(i), Charter: ledger.Charter{Serial: uint64(i)}})
		l.Add(all[i])
	}
	longest := 0
	for round := range 20_000 {
		d := all[round%len(all)]
		if d.Events++; round >= 10_000 && round < 10_300 {
			l.Remove(d)
		} else if !d.Removed() {
			l.Change(d, 0)
		}
		disk.Store(l.Seal(nil))
		longest = max(longest, len(disk.Log))
	}
	if longest > 1000 || disk.Images() != 300 {
		t.Errorf("the log grew to %d batches, and %d images are left of 300 daemons", longest, disk.Images())
	}
}

func FuzzRecovery(f *testing.F) {
	_, batches := example()
	f.Add(batches[0], batches[1])
	f.Fuzz(func(t *testing.T, image, records []byte) {
		r := ledger.Recover()
		if r.Image(1, image) != nil || r.Batch(2, records) != nil {
			return
		}
		l, err := r.Finish()
		if err != nil {
			return
		}
		// What could be read can be written, and read again.
		again := ledger.New()
		for _, d := range l.Daemons() {
			copied := &ledger.Daemon{ID: d.ID, Charter: d.Charter, Progress: d.Progress, Failure: d.Failure, Saved: d.Saved, Timers: d.Timers, Topics: d.Topics}
			for _, m := range d.Mailbox.Mails() {
				copied.Mailbox.Push(m)
			}
			again.Add(copied)
		}
		var disk ledgertest.Disk
		disk.Store(again.Seal(nil))
		if recovered, err := disk.Recover(); err != nil || recovered.Held() != again.Held() {
			t.Fatalf("it does not come back: %v", err)
		}
	})
}
