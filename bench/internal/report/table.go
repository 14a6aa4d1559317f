// Package report writes results as Markdown for people and as JSON for programs.
package report

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/bench/internal/stats"
)

// Number is a figure. NaN means that it was not measured, and is null in JSON.
type Number float64

func (n Number) measured() bool { return !math.IsNaN(float64(n)) && !math.IsInf(float64(n), 0) }

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) {
	if !n.measured() {
		return []byte("null"), nil
	}
	return json.Marshal(float64(n))
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *Number) UnmarshalJSON(text []byte) error {
	*n = Number(math.NaN()) // which null leaves as it is
	return json.Unmarshal(text, (*float64)(n))
}

// Format writes the number with this many decimals and commas between thousands.
func (n Number) Format(decimals int) string {
	if !n.measured() {
		return "-"
	}
	text := strconv.FormatFloat(math.Abs(float64(n)), 'f', decimals, 64)
	whole, _, _ := strings.Cut(text, ".")
	for i := len(whole) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	if n < 0 && strings.Trim(text, "0.") != "" {
		return "-" + text
	}
	return text
}

// Size writes a number of bytes in the largest unit that divides it.
func Size(bytes int64) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for ; len(units) > 1 && bytes > 0 && bytes%1024 == 0; bytes /= 1024 {
		units = units[1:]
	}
	return Number(bytes).Format(0) + " " + units[0]
}

// Column shows the value that each row has under Key.
type Column struct {
	Key      string `json:"key"`
	Title    string `json:"title"`
	Decimals int    `json:"decimals,omitzero"`
	// From is the key of an earlier value, to show before this one.
	From string `json:"from,omitzero"`
	// Spread adds the quartiles of the rounds.
	Spread bool `json:"spread,omitzero"`
	// Lead, for a ratio of speeds that is to be plotted, names the one who is faster above 1. With OfTimes, below 1.
	Lead    string `json:"lead,omitzero"`
	OfTimes bool   `json:"of_times,omitzero"`
}

// LeadColumn shows how many times as fast as each row the named contender is.
func LeadColumn(key, contender string) Column {
	return Column{Key: key, Title: contender + " ÷ this", Decimals: 2, Spread: true, Lead: contender}
}

func (c Column) cell(row Row) string {
	text := row.value(c.Key).Format(c.Decimals)
	if c.From != "" {
		return row.value(c.From).Format(c.Decimals) + " → " + text
	}
	if low, high := row.quartiles(c.Key); c.Spread && len(row.Rounds[c.Key]) > 1 && low.measured() {
		return text + " (" + low.Format(c.Decimals) + "–" + high.Format(c.Decimals) + ")"
	}
	return text
}

// Row is one line of a table. Rounds, and values that have no column, appear only in JSON.
type Row struct {
	placement string // in a table that has several

	Name   string              `json:"name"`
	Values map[string]Number   `json:"values"`
	Rounds map[string][]Number `json:"rounds,omitempty"`
}

// NewRow returns a row with the given values.
func NewRow(name string, values map[string]float64) Row {
	row := Row{Name: name, Values: map[string]Number{}, Rounds: map[string][]Number{}}
	for key, value := range values {
		row.Set(key, value)
	}
	return row
}

// Set adds or replaces a value.
func (r Row) Set(key string, value float64) { r.Values[key] = Number(value) }

// SetRounds keeps the figures behind a value.
func (r Row) SetRounds(key string, values []float64) {
	r.Rounds[key] = make([]Number, len(values))
	for i, value := range values {
		r.Rounds[key][i] = Number(value)
	}
}

func (r Row) value(key string) Number {
	if value, ok := r.Values[key]; ok {
		return value
	}
	return Number(math.NaN())
}

func (r Row) quartiles(key string) (low, high Number) {
	var rounds []float64
	for _, round := range r.Rounds[key] {
		rounds = append(rounds, float64(round))
	}
	return Number(stats.Quantile(rounds, 0.25)), Number(stats.Quantile(rounds, 0.75))
}

// Table is the answer to one question.
type Table struct {
	ID      string   `json:"id"`
	Title   string   `json:"title"`
	Subject string   `json:"subject"` // the heading above the names of the rows
	Columns []Column `json:"columns"`
	Rows    []Row    `json:"rows"`
	Notes   []string `json:"notes,omitempty"`
}

// Markdown aligns the columns, so that the table reads well in a terminal too.
func (t Table) Markdown() string {
	lines := t.cells()
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell), 1)
		}
	}
	var out strings.Builder
	out.WriteString("### " + t.Title + "\n\n")
	for n, line := range lines {
		for i, cell := range line {
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell))
			if i == 0 {
				out.WriteString("| " + cell + padding + " |")
			} else {
				out.WriteString(" " + padding + cell + " |")
			}
		}
		if n == 0 {
			out.WriteString("\n|" + strings.Repeat("-", widths[0]+2) + "|")
			for _, width := range widths[1:] {
				out.WriteString(strings.Repeat("-", width+1) + ":|")
			}
		}
		out.WriteString("\n")
	}
	if len(t.Notes) > 0 {
		out.WriteString("\n- " + strings.Join(t.Notes, "\n- ") + "\n")
	}
	return out.String()
}

func (t Table) cells() [][]string {
	heading := []string{t.Subject}
	placed := len(t.Rows) > 0 && t.Rows[0].placement != ""
	if placed {
		heading = append(heading, "Placement")
	}
	for _, column := range t.Columns {
		heading = append(heading, column.Title)
	}
	lines := [][]string{heading}
	for _, row := range t.Rows {
		line := []string{strings.ReplaceAll(row.Name, "|", `\|`)}
		if placed {
			line = append(line, row.placement)
		}
		for _, column := range t.Columns {
			line = append(line, column.cell(row))
		}
		lines = append(lines, line)
	}
	return lines
}
