package chart

import (
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Line is a series. Lines of one name have one colour in all panels.
type Line struct {
	Name string
	X, Y []float64
}

// Panel is one pair of axes. Points that are NaN, or not positive on a logarithmic axis, are left out.
type Panel struct {
	Title, XLabel string
	Logarithmic   bool
	// XTicks, if there are any, label the whole numbers from 0.
	XTicks []string
	Lines  []Line
}

// SaveLines draws panels in rows of two.
func SaveLines(path string, panels ...Panel) error {
	const columns, rowHeight = 2, 170
	var names []string
	rows := make([][]*plot.Plot, (len(panels)+columns-1)/columns)
	for i := range rows {
		rows[i] = make([]*plot.Plot, columns)
	}
	for i, panel := range panels {
		for _, line := range panel.Lines {
			names = appendNew(names, line.Name)
		}
		rows[i/columns][i%columns] = panel.plot(names)
	}
	return save(path, vg.Length(len(rows))*rowHeight+45, func(canvas draw.Canvas) {
		area := key(canvas, names, func(i int, at vg.Point) {
			canvas.DrawGlyph(draw.GlyphStyle{Color: palette[i%len(palette)], Radius: 3, Shape: draw.BoxGlyph{}}, at)
		})
		tiles := draw.Tiles{Rows: len(rows), Cols: columns, PadX: 2 * margin, PadY: margin, PadTop: margin}
		for y, row := range plot.Align(rows, tiles, area) {
			for x, tile := range row {
				if p := rows[y][x]; p != nil {
					p.Draw(tile)
				}
			}
		}
	})
}

func (panel Panel) plot(names []string) *plot.Plot {
	p := newPlot(panel.Title)
	p.X.Label.Text = panel.XLabel
	for _, line := range panel.Lines {
		var points plotter.XYs
		for i, y := range line.Y {
			if !math.IsNaN(y) && (y > 0 || !panel.Logarithmic) {
				points = append(points, plotter.XY{X: line.X[i], Y: y})
			}
		}
		colour := palette[slices.Index(names, line.Name)%len(palette)]
		if len(points) == 1 {
			p.Add(&plotter.Scatter{XYs: points, GlyphStyle: draw.GlyphStyle{Color: colour, Radius: 2, Shape: draw.CircleGlyph{}}})
		} else if len(points) > 1 {
			p.Add(&plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: colour, Width: 1.2}})
		}
	}
	if hasPoints := p.Y.Min <= p.Y.Max; hasPoints && panel.Logarithmic {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(roundTicks)
		p.Y.Min, p.Y.Max = p.Y.Min/1.6, p.Y.Max*1.6
	} else {
		p.Y.Min, p.Y.Max = 0, max(p.Y.Max*1.1, 1)
	}
	p.X.Min = 0
	if p.X.Max <= 0 {
		p.X.Max = 1
	}
	if len(panel.XTicks) > 0 {
		var ticks plot.ConstantTicks
		for i, label := range panel.XTicks {
			ticks = append(ticks, plot.Tick{Value: float64(i), Label: label})
		}
		p.X.Tick.Marker = ticks
	}
	return p
}
