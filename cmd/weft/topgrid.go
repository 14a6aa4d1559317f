package main

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
)

// tone is a style. All are among the terminal's own, so they suit a light and a dark one.
type tone string

const (
	tonePlain   tone = ""
	toneBold    tone = "1"
	toneFaint   tone = "2"
	toneTitle   tone = "1;36"
	toneBad     tone = "1;31"
	toneRed     tone = "31"
	toneGreen   tone = "32"
	toneYellow  tone = "33"
	toneBlue    tone = "34"
	toneMagenta tone = "35"
	toneCyan    tone = "36"
)

// styled is text that is safe for a terminal. Only tone.of makes it of other text.
type styled string

func (t tone) of(text string) styled {
	if text = printable(text); t == tonePlain || text == "" {
		return styled(text)
	}
	return styled("\x1b[" + string(t) + "m" + text + ansi.ResetStyle)
}

// when is t if the condition holds, and else plain.
func (t tone) when(condition bool) tone {
	if condition {
		return t
	}
	return tonePlain
}

func (s styled) width() int { return ansi.StringWidth(string(s)) }

func (s styled) padding(width int) styled {
	return styled(strings.Repeat(" ", max(width-s.width(), 0)))
}

// grid is a table. A heading that starts with ">" is that of numbers, which stand to the right in at least numberWidth.
type grid struct {
	headings []string
	rows     [][]styled
}

// numberWidth keeps columns from moving as their numbers change.
const numberWidth = 6

func (g *grid) add(cells ...styled) { g.rows = append(g.rows, cells) }

func (g *grid) lines() (lines []styled) {
	var head []styled
	widths := make([]int, len(g.headings))
	for i, heading := range g.headings {
		title, isNumber := strings.CutPrefix(heading, ">")
		if head = append(head, toneFaint.of(title)); isNumber {
			widths[i] = numberWidth
		}
	}
	rows := slices.Concat([][]styled{head}, g.rows)
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], cell.width())
		}
	}
	for _, row := range rows {
		var line styled
		for i, cell := range row {
			if strings.HasPrefix(g.headings[i], ">") {
				line += "  " + cell.padding(widths[i]) + cell
			} else {
				line += "  " + cell + cell.padding(widths[i])
			}
		}
		lines = append(lines, styled(strings.TrimRight(string(line[1:]), " ")))
	}
	return lines
}

// bar draws a share from 0 to 1 on a track of width cells.
func bar(share float64, width int, color tone) styled {
	full := int(math.Round(min(max(share, 0), 1) * float64(width)))
	return color.of(strings.Repeat("━", full)) + toneFaint.of(strings.Repeat("·", width-full))
}

// sparkline draws the last values, against the largest of those.
func sparkline(values []float64, width int) string {
	levels := []rune("▁▂▃▄▅▆▇█")
	values = values[max(len(values)-width, 0):]
	line := []rune(strings.Repeat(" ", width-len(values)))
	for _, value := range values {
		line = append(line, levels[int(math.Round(value/max(slices.Max(values), math.SmallestNonzeroFloat64)*float64(len(levels)-1)))])
	}
	return string(line)
}

// briefCount has three digits at most.
func briefCount[N ~int64 | ~uint64 | ~float64](count N) string {
	value := float64(count)
	switch {
	case value < 9.95 && value != math.Trunc(value):
		return strconv.FormatFloat(value, 'f', 1, 64)
	case value < 999.5:
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	scaled, prefix := humanize.ComputeSI(math.Max(value, 1000))
	return threeDigits(scaled) + prefix
}

func briefBytes[N ~int64 | ~uint64 | ~float64](count N) string { return humanize.IBytes(uint64(count)) }
