package chart

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Ratio is a dot with a bar for its spread. Its figures are positive.
type Ratio struct {
	// Ratios of one Group stand under that heading, those with one Label in a line, and those of one Kind have one colour.
	Group, Label, Kind string
	Low, Median, High  float64
}

// ratioLine is a label in a group, or without one the group's heading.
type ratioLine struct{ group, label string }

// SaveRatios draws ratios one below the other, on a logarithmic axis with a line at 1. A group's must follow each other.
func SaveRatios(path, axis string, ratios []Ratio) error {
	const lineHeight = 13
	var lines []ratioLine
	var kinds []string
	for _, r := range ratios {
		lines = appendNew(appendNew(lines, ratioLine{r.Group, ""}), ratioLine{r.Group, r.Label})
		kinds = appendNew(kinds, r.Kind)
	}
	dot := func(kind int) draw.GlyphStyle {
		shapes := []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}}
		return draw.GlyphStyle{Color: palette[kind%len(palette)], Radius: 2.4, Shape: shapes[kind%len(shapes)]}
	}
	p := newPlot("")
	stroke := func(colour color.Color, from, to plotter.XY) {
		p.Add(&plotter.Line{XYs: plotter.XYs{from, to}, LineStyle: draw.LineStyle{Color: colour, Width: 1.2}})
	}
	var ticks plot.ConstantTicks
	for i, line := range lines {
		if y := -float64(i); line.label != "" {
			ticks = append(ticks, plot.Tick{Value: y, Label: line.label})
			stroke(color.Black, plotter.XY{X: 1, Y: y + 0.5}, plotter.XY{X: 1, Y: y - 0.5})
		}
	}
	for _, r := range ratios {
		kind := slices.Index(kinds, r.Kind)
		y := -float64(slices.Index(lines, ratioLine{r.Group, r.Label})) + 0.4*(float64(len(kinds)-1)/2-float64(kind))
		stroke(dot(kind).Color, plotter.XY{X: r.Low, Y: y}, plotter.XY{X: r.High, Y: y})
		p.Add(&plotter.Scatter{XYs: plotter.XYs{{X: r.Median, Y: y}}, GlyphStyle: dot(kind)})
	}
	p.Add(headings(lines))
	p.Y.Tick.Marker, p.Y.Tick.Length, p.Y.Width, p.Y.Max = ticks, 0, 0, 0.5
	p.X.Label.Text, p.X.Scale, p.X.Tick.Marker = axis, plot.LogScale{}, plot.TickerFunc(roundTicks)
	p.X.Min, p.X.Max = min(p.X.Min/1.1, 0.5), max(p.X.Max*1.1, 2)
	return save(path, vg.Length(len(lines))*lineHeight+65, func(canvas draw.Canvas) {
		area := key(canvas, kinds, func(i int, at vg.Point) { canvas.DrawGlyph(dot(i), at) })
		p.Draw(draw.Crop(area, 3*margin, 0, 0, 0)) // the reader's font may be wider
	})
}

// headings draws the name of each group on a band across the plot.
type headings []ratioLine

// Plot implements plot.Plotter.
func (h headings) Plot(canvas draw.Canvas, p *plot.Plot) {
	_, yOf := p.Transforms(&canvas)
	style := text.Style{Color: color.Black, Font: sans(9), Handler: plot.DefaultTextHandler, YAlign: text.YCenter}
	for i, line := range h {
		if y := -float64(i); line.label == "" {
			canvas.SetColor(color.Gray{Y: 0xee})
			canvas.Fill(vg.Rectangle{Min: vg.Point{X: margin, Y: yOf(y - 0.46)}, Max: vg.Point{X: canvas.Max.X, Y: yOf(y + 0.46)}}.Path())
			canvas.FillText(style, vg.Point{X: margin + 3, Y: yOf(y)}, line.group)
		}
	}
}
