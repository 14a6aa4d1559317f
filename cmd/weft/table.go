package main

import (
	"bufio"
	"io"
	"unicode/utf8"
)

// table prints aligned columns of printable text. text/tabwriter takes three times as long over a large listing.
type table struct {
	out    *bufio.Writer
	cells  []string
	rows   []int // how many cells each has
	widths []int
}

const columnGap = 2

func newTable(to io.Writer, headings ...string) *table {
	t := &table{out: bufio.NewWriterSize(to, outputBuffer)}
	t.row(headings...)
	return t
}

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cell = printable(cell)
		if t.cells = append(t.cells, cell); i == len(cells)-1 {
			break // the last is not padded, so it may be of any length
		}
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
	}
	t.rows = append(t.rows, len(cells))
}

// end prints the rows so far. Further ones are aligned anew.
func (t *table) end() {
	cells := t.cells
	for _, count := range t.rows {
		line := t.out.AvailableBuffer()
		for i, cell := range cells[:count] {
			if line = append(line, cell...); i < count-1 {
				for range t.widths[i] + columnGap - utf8.RuneCountInString(cell) {
					line = append(line, ' ')
				}
			}
		}
		_, _ = t.out.Write(append(line, '\n')) // the writer keeps the error
		cells = cells[count:]
	}
	t.out.Flush()
	t.cells, t.rows, t.widths = t.cells[:0], t.rows[:0], t.widths[:0]
}
