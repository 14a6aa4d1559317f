package replica

import (
	"encoding/binary"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/memberlink"
)

var newGolden = flag.String("new-golden-member", "", "write a member's state in today's format to this new directory")

// describe lists the values and the locks, and then how long each lease lasts. It uses the table up.
func describe(identity memberlink.Identity, members []memberlink.Member, values map[string][]byte, table *enqueue.Table) string {
	lines := []string{fmt.Sprintf("identity %s %s %v secret %x", identity.System, identity.Self.Text(), identity.Contacts, identity.Derive("mutual TLS")),
		fmt.Sprint("members ", members), fmt.Sprintf("values %q", values), fmt.Sprint("ceiling ", table.Ceiling())}
	b := &enqueue.Batch{Now: time.Now()}
	table.Start(b, 0, false)
	for _, row := range testenv.Must(table.List(new(protocol.Filter))).Rows {
		lines = append(lines, fmt.Sprintf("lock %v %v token %d", row.Key, row.Mode, row.Token))
	}
	slices.Sort(lines)
	for second := 1; table.Stats().Leases > 0; second++ {
		table.Tick(b, time.Second)
		for _, ending := range b.Ended {
			lines = append(lines, fmt.Sprintf("lease %d ends after %d s", ending.Lease[0], second))
		}
		b.Ended = nil
	}
	return strings.Join(lines, "\n") + "\n"
}

func describeStopped(dir string) string {
	identity := *testenv.Must(memberlink.Load(dir))
	salvage := testenv.Must(ReadSalvage(dir, identity.Self))
	return describe(identity, salvage.Members, salvage.values, salvage.table) + fmt.Sprintf("leadership %d at index %d\n", salvage.leadership, salvage.index)
}

// Never change a member in testdata: an upgrade must keep the state of every released format.
func TestMembersOfEarlierReleasesOpen(t *testing.T) {
	if *newGolden != "" {
		writeGolden(t)
	}
	goldens := testenv.Must(filepath.Glob("testdata/member-v*"))
	if len(goldens) == 0 {
		t.Fatal("there is no member to open")
	}
	for _, golden := range goldens {
		dir := t.TempDir()
		testenv.Check(t, os.CopyFS(dir, os.DirFS(golden)))
		if got, want := describeStopped(dir), string(testenv.Must(os.ReadFile(filepath.Join(golden, "expected.txt")))); got != want {
			t.Errorf("%s holds\n%swant\n%s", golden, got, want)
		}
		s := testenv.Must(openStorage(dir, testenv.Must(memberlink.Load(dir)).Self, func(error) {}))
		if term, err := s.log.GetUint64([]byte("LastVoteTerm")); term == 0 {
			t.Errorf("%s has forgotten its vote: %v", golden, err)
		}
		testenv.Check(t, s.log.Close())
	}
}

// writeGolden puts leases of some age, locks and values in both the snapshot and the log.
func writeGolden(t *testing.T) {
	dir, identity := t.TempDir(), memberlink.NewIdentity("WFT", "")
	identity.Self = memberlink.Member{ID: "first", Name: "h1", Address: "127.0.0.1:0"}
	identity.Key, identity.Contacts = make([]byte, len(identity.Key)), []memberlink.Member{{ID: "second", Name: "h2", Address: "127.0.0.2:0"}}
	testenv.Check(t, Found(dir, identity, enqueue.New(enqueue.Limits{}, 1), map[string][]byte{"founded": {1}}, time.Now()))
	p := &peer{options: Options{Dir: dir, Identity: identity, Link: testenv.Must(memberlink.New(identity)), Logger: slog.New(slog.DiscardHandler)}}
	p.start(t)
	n := p.node.Load()
	_, l := lead(t, []*peer{p})
	table, b := l.Table(), &enqueue.Batch{Now: time.Now()}
	table.Start(b, 1000, false)
	for i, name := range []string{"snapshot", "log"} {
		lease := testenv.Must(table.Open(b, enqueue.Terms{ID: protocol.LeaseID{byte(i + 1)}, TTL: time.Minute}))
		testenv.Must(table.Lock(b, &enqueue.Request{Lease: lease, Owner: 1, Locks: []protocol.Lock{client.Exclusive(name, "1"), client.Shared(name, "2")}}))
		table.Tick(b, 0)
		table.Tick(b, 10*time.Second)
		testenv.Check(t, l.Put(t.Context(), name, []byte(name)))
		if name == "snapshot" {
			config := n.raft.ReloadableConfig()
			config.TrailingLogs = 1
			testenv.Check(t, n.raft.ReloadConfig(config))
			testenv.Check(t, n.raft.Snapshot().Error())
			testenv.Check(t, n.storage.log.Compact())
		}
	}
	testenv.Check(t, l.append(entry{kind: entryPiece, piece: []byte{1, 6, 'p', 'i', 'e'}}))
	testenv.Check(t, l.append(entry{kind: entryLastPiece, piece: []byte{'c', 'e', 's', 1, 2}}))
	testenv.Check(t, n.Add(identity.Contacts[0]))
	l.End()
	p.stop(t)
	testenv.Check(t, os.CopyFS(*newGolden, os.DirFS(dir)))
	for _, path := range testenv.Must(filepath.Glob(filepath.Join(pathOf(*newGolden, identity.Self), "log", "*.log"))) {
		const syncedAt = 48 // what follows that place is room for more blocks
		testenv.Check(t, os.Truncate(path, int64(binary.LittleEndian.Uint64(testenv.Must(os.ReadFile(path))[syncedAt:]))))
	}
	testenv.Check(t, os.WriteFile(filepath.Join(*newGolden, "expected.txt"), []byte(describeStopped(dir)), 0o644))
}
