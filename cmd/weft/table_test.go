package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"text/tabwriter"
	"unicode"

	"pgregory.net/rapid"
)

func TestTableAlignsAsTabwriterDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		columns := rapid.IntRange(1, 4).Draw(t, "columns")
		rows := rapid.SliceOfN(rapid.SliceOfN(rapid.String(), columns, columns), 1, 5).Draw(t, "rows")
		var got, want strings.Builder
		table, model := newTable(&got, rows[0]...), tabwriter.NewWriter(&want, 0, 0, columnGap, ' ', 0)
		for n, row := range rows {
			if n > 0 {
				table.row(row...)
			}
			for i, cell := range row {
				row[i] = printable(cell)
			}
			fmt.Fprintln(model, strings.Join(row, "\t"))
		}
		table.end()
		if model.Flush(); got.String() != want.String() {
			t.Fatalf("got\n%swant\n%s", &got, &want)
		}
	})
}

func TestNothingUnprintableIsPrinted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		var decoded string
		asJSON := printableJSON(text, "")
		if err := json.Unmarshal([]byte(asJSON), &decoded); err != nil || decoded != text {
			t.Fatalf("%s gives %q, %v", asJSON, decoded, err)
		}
		if shown := asJSON + printable(text+"\x9b"); strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsGraphic(r) }) || strings.ToValidUTF8(shown, "") != shown {
			t.Fatalf("%q is shown as %q", text, shown)
		}
	})
}
