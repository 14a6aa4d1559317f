package report

import (
	"io"
	"math"
	"path/filepath"
	"strings"
	"testing"
)

func contest(id, title string, ratios []float64, notes ...string) Table {
	peer := NewRow("Peer", map[string]float64{"ratio": ratios[len(ratios)/2]})
	peer.SetRounds("ratio", ratios)
	return Table{ID: id, Title: title, Subject: "Server", Columns: []Column{LeadColumn("ratio", "Weft")}, Notes: notes, Rows: []Row{
		NewRow("Weft", map[string]float64{"ratio": math.NaN()}), peer, NewRow("Weft"+ControlSuffix, map[string]float64{"ratio": 1}),
	}}
}

func TestSavedResultsRenderCompactly(t *testing.T) {
	run := New(io.Discard)
	run.Suite, run.Command, run.Path = "s", "weft-bench s", filepath.Join(t.TempDir(), "s.json")
	run.Add(contest("s-a-pinned", "A; servers on CPU 0", []float64{1, 2, 3, 4, 5}, "Everywhere.", "Both.", ControlPrefix+"1.01."))
	run.Add(contest("s-a-unpinned", "A; unpinned", []float64{0.5, 0.5, 0.5}, "Everywhere.", "Both.", ControlPrefix+"0.99."))
	run.Add(contest("s-b-pinned", "B; servers on CPU 0", []float64{7}, "Everywhere."))
	saved, err := Read(run.Path)
	if err != nil {
		t.Fatal(err)
	}
	var page strings.Builder
	if err := Render(&page, []*Report{saved}, ""); err != nil {
		t.Fatal(err)
	}
	const want = ` Everywhere. **The suite failed:** ` + "`it did not finish`" + `

### A

| Server | Placement |      Weft ÷ this |
|--------|----------:|-----------------:|
| Weft   |    pinned |                - |
| Peer   |    pinned | 3.00 (2.00–4.00) |
| Weft   |  unpinned |                - |
| Peer   |  unpinned | 0.50 (0.50–0.50) |

- Both.
- *Pinned:* Control: 1.01.
- *Unpinned:* Control: 0.99.

### B; pinned

| Server         | Weft ÷ this |
|----------------|------------:|
| Weft           |           - |
| Peer           |        7.00 |
| Weft (control) |        1.00 |
`
	if got := page.String(); !strings.HasSuffix(got, want) || !strings.Contains(got, "- Pinned: servers on CPU 0\n") || !strings.Contains(got, "`weft-bench s`") {
		t.Errorf("got\n%swant the end\n%s", got, want)
	}
}

func TestPlotsHavePeersAndShowSpeed(t *testing.T) {
	table := contest("s-a-pinned", "A; servers on CPU 0", []float64{1, 2, 4, 5, 8})
	table.Columns[0].OfTimes = true
	lead, ratios := leads([]Table{table})
	if lead != "Weft" || len(ratios) != 1 || ratios[0].Label != "Peer" || ratios[0].Low != 0.2 || ratios[0].Median != 0.25 || ratios[0].High != 0.5 {
		t.Errorf("got %s, %+v", lead, ratios)
	}
}
