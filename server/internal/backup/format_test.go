package backup

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
)

var newGolden = flag.Bool("new-golden", false, "write the golden file of a new format version")

var (
	check      = testenv.Check
	goldenPath = fmt.Sprintf("testdata/v%d.backup", formatVersion)
)

// transcript is a store.Sink that keeps a line for each row.
type transcript struct {
	table store.Table
	lines []string
}

func (t *transcript) Table(table store.Table) error { t.table = table; return nil }

func (t *transcript) Row(values []any) error {
	values = slices.Clone(values)
	for i, value := range values {
		if large, ok := value.([]byte); ok && len(large) > 100 {
			values[i] = crc32.ChecksumIEEE(large)
		}
	}
	t.lines = append(t.lines, fmt.Sprintf("%v %#v", t.table, values))
	return nil
}

func encodeExample(tb testing.TB, header Header) []byte {
	tb.Helper()
	var file bytes.Buffer
	e := testenv.Must(newEncoder(&file, header))
	check(tb, errors.Join(
		e.Table(store.Table{Name: "constants", Columns: []string{"name", "value"}}),
		e.Row([]any{store.SecretConstant, "ü"}),
		e.Row([]any{"empty", ""}),
		e.Table(store.Table{Name: "tokens", Columns: []string{"name", "scopes", "created_ms"}}),
		e.Row([]any{"billing", "call locks", int64(-1)}),
		e.Table(store.Table{Name: "token_keys", Columns: []string{"token", "ordinal", "material", "created_ms", "retires_ms"}}),
		e.Row([]any{"billing", int64(0), []byte("key"), int64(1 << 40), nil}),
		e.end()))
	return file.Bytes()
}

var exampleHeader = Header{
	Origin: store.Origin{Schema: 1, System: "example"}, Created: time.Date(2025, 6, 1, 12, 0, 0, 0, time.UTC), Token: 1 << 60,
	Files: map[string][]byte{"client.token": []byte("example\n"), "../outside": {1}},
}

// Never change a file in testdata: a restore must read the backups of every release.
func TestTheFormatIsThatOfTheGoldenFile(t *testing.T) {
	got := encodeExample(t, exampleHeader)
	if *newGolden {
		check(t, os.WriteFile(goldenPath, got, 0o644))
	}
	if !bytes.Equal(got, testenv.Must(os.ReadFile(goldenPath))) {
		t.Errorf("the format has changed, so it needs a new version:\n%q", got)
	}
	var rows transcript
	summary, err := decode(bytes.NewReader(got), &rows)
	if check(t, err); summary.Rows != 4 || summary.Bytes != int64(len(got)) || summary.Token != 1<<60 ||
		!strings.HasSuffix(rows.lines[3], `{"billing", 0, []uint8{0x6b, 0x65, 0x79}, 1099511627776, interface {}(nil)}`) {
		t.Error(summary, rows.lines)
	}
}

func TestEveryCutAndEveryFlippedBitIsNoticed(t *testing.T) {
	good := testenv.Must(os.ReadFile(goldenPath))
	for i := range good {
		if _, err := decode(bytes.NewReader(good[:i]), nil); !errors.Is(err, errTruncated) {
			t.Errorf("cut at %d: %v", i, err)
		}
		for bit := range 8 {
			flipped := bytes.Clone(good)
			flipped[i] ^= 1 << bit
			if _, err := decode(bytes.NewReader(flipped), nil); err == nil {
				t.Errorf("bit %d of byte %d", bit, i)
			}
		}
	}
	for reason, content := range map[string][]byte{
		"more after its end": append(slices.Clip(good), 0),
		"format version 2":   []byte(magic + "\x00\x02"),
		"not a Weft backup":  []byte("SQL"),
	} {
		_, err := decode(bytes.NewReader(content), nil)
		expectError(t, err, reason)
	}
}

func expectError(t *testing.T, err error, reason string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), reason) {
		t.Errorf("got %v, want %q", err, reason)
	}
}

func FuzzDecode(f *testing.F) {
	good := testenv.Must(os.ReadFile(goldenPath))
	f.Add(good)
	f.Fuzz(func(t *testing.T, content []byte) {
		if _, err := decode(bytes.NewReader(content), new(transcript)); err == nil && !bytes.Equal(content, good) {
			t.Error("a changed backup passed")
		}
	})
}
