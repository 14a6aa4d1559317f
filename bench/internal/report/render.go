package report

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/bench/internal/chart"
)

// Render writes the reports of several suites as one page, and a plot for each that has peers, unless plots is empty.
func Render(to io.Writer, reports []*Report, plots string) error {
	var page strings.Builder
	page.WriteString(setup(reports))
	for _, r := range reports {
		fmt.Fprintf(&page, "\n## %s\n\n`%s`, %v.", r.Suite, r.Command, time.Duration(r.Seconds)*time.Second)
		tables, shared := compact(r.Tables)
		for _, note := range shared {
			page.WriteString(" " + note)
		}
		for _, skipped := range r.Skipped {
			fmt.Fprintf(&page, " Skipped %s.", skipped)
		}
		if r.Failure != "" {
			reason, _, _ := strings.Cut(r.Failure, "\n")
			fmt.Fprintf(&page, " **The suite failed:** `%s`", strings.ReplaceAll(reason, "`", "'"))
		}
		page.WriteString("\n")
		if lead, ratios := leads(r.Tables); len(ratios) > 0 && plots != "" {
			path := filepath.Join(plots, filepath.Base(r.Suite)+".svg")
			if err := os.MkdirAll(plots, 0o755); err != nil {
				return err
			}
			if err := chart.SaveRatios(path, lead+" is this many times as fast; left of 1 it is slower. Bars are quartiles.", ratios); err != nil {
				return err
			}
			fmt.Fprintf(&page, "\n![Ratios of suite %s](%s)\n", r.Suite, path)
		}
		for _, t := range tables {
			page.WriteString("\n" + t.Markdown())
		}
	}
	_, err := io.WriteString(to, page.String())
	return err
}

// setup says once what the reports have in common, and names the suites where they differ.
func setup(reports []*Report) string {
	facts := map[string]map[string][]string{}
	note := func(r *Report, fact, value string) {
		if facts[fact] == nil {
			facts[fact] = map[string][]string{}
		}
		facts[fact][value] = append(facts[fact][value], r.Suite)
	}
	const hardware, date, pinned = "Hardware", "Date", "Pinned"
	for _, r := range reports {
		note(r, hardware, r.Hardware)
		note(r, date, r.Started.Format(time.DateOnly))
		for name, version := range r.Versions {
			note(r, name, version)
		}
		if i := slices.IndexFunc(r.Tables, func(t Table) bool { return place(t).placement == "pinned" }); i >= 0 {
			note(r, pinned, place(r.Tables[i]).where)
		}
	}
	take := func(fact string) string {
		defer delete(facts, fact)
		values := slices.SortedFunc(maps.Keys(facts[fact]), func(a, b string) int {
			if more := len(facts[fact][b]) - len(facts[fact][a]); more != 0 {
				return more
			}
			return strings.Compare(a, b)
		})
		for i := 1; i < len(values); i++ {
			values[i] = fmt.Sprintf("(in %s: %s)", strings.Join(facts[fact][values[i]], ", "), values[i])
		}
		return strings.Join(values, " ")
	}
	var items []string
	for _, fact := range []string{date, hardware, pinned} {
		if value := take(fact); value != "" {
			items = append(items, fact+": "+value)
		}
	}
	var versions []string
	for _, name := range slices.Sorted(maps.Keys(facts)) {
		versions = append(versions, name+" "+take(name))
	}
	return "## Setup\n\n" + bullets(append(items, "Versions: "+strings.Join(versions, ", "), spreadNote))
}

// leads returns the ratios of a suite's first contender to its peers, which are the rows that do not begin with its name.
func leads(tables []Table) (lead string, ratios []chart.Ratio) {
	for _, group := range questions(tables) {
		for _, p := range group {
			i := slices.IndexFunc(p.Columns, func(c Column) bool { return c.Lead != "" && (lead == "" || c.Lead == lead) })
			if i < 0 {
				continue
			}
			column := p.Columns[i]
			lead = column.Lead
			for _, row := range p.Rows {
				median := row.value(column.Key)
				low, high := row.quartiles(column.Key)
				if column.OfTimes {
					low, median, high = 1/high, 1/median, 1/low
				}
				if low > 0 && median.measured() && high.measured() && !strings.HasPrefix(row.Name, lead) {
					ratios = append(ratios, chart.Ratio{Group: p.Title, Label: row.Name, Kind: p.placement, Low: float64(low), Median: float64(median), High: float64(high)})
				}
			}
		}
	}
	return lead, ratios
}
