// Package chart draws small SVG plots.
package chart

import (
	"bytes"
	"image/color"
	"os"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// palette is Okabe and Ito's, which the colour-blind can tell apart.
var palette = []color.Color{
	color.RGBA{0x00, 0x72, 0xb2, 0xff}, color.RGBA{0xd5, 0x5e, 0x00, 0xff}, color.RGBA{0x00, 0x9e, 0x73, 0xff},
	color.RGBA{0xcc, 0x79, 0xa7, 0xff}, color.RGBA{0xe6, 0x9f, 0x00, 0xff}, color.RGBA{0x56, 0xb4, 0xe9, 0xff}, color.Black, color.Gray{Y: 0x99},
}

const (
	width  vg.Length = 640
	margin vg.Length = 8
)

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func newPlot(title string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = title, sans(11), 4
	for _, style := range []*text.Style{&p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label, &p.Legend.TextStyle} {
		style.Font = sans(9)
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 0xe4}, color.Gray{Y: 0xe4}
	p.Add(grid)
	return p
}

// roundTicks marks a logarithmic axis with plain numbers, where plot.LogTicks has only powers of ten.
func roundTicks(least, most float64) (ticks []plot.Tick) {
	steps := []string{"1", "2", "5"}
	if span := most / least; span > 2000 {
		steps = steps[:1]
	} else if span < 8 {
		steps = []string{"1", "1.5", "2", "3", "5", "7"}
	}
	for exponent := -6; exponent <= 9; exponent++ {
		for _, step := range steps {
			value, _ := strconv.ParseFloat(step+"e"+strconv.Itoa(exponent), 64) // it is a number
			if least <= value && value <= most {
				ticks = append(ticks, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'f', -1, 64)})
			}
		}
	}
	return ticks
}

// save paints on white, so that the plot can be read on a dark page too.
func save(path string, height vg.Length, paint func(draw.Canvas)) error {
	svg := vgsvg.New(width, height)
	canvas := draw.New(svg)
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	paint(draw.Crop(canvas, margin, -margin, margin, -margin))
	var out bytes.Buffer
	if _, err := svg.WriteTo(&out); err != nil {
		return err
	}
	// Arial has the same widths.
	return os.WriteFile(path, bytes.ReplaceAll(out.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif")), 0o644)
}

// key draws a legend as one line at the top, where it hides nothing, and returns the rest of the canvas.
func key(canvas draw.Canvas, names []string, mark func(i int, at vg.Point)) draw.Canvas {
	const lineHeight = 14
	style := text.Style{Color: color.Black, Font: sans(9), Handler: plot.DefaultTextHandler, YAlign: text.YCenter}
	at := vg.Point{X: canvas.Min.X, Y: canvas.Max.Y - lineHeight/2}
	for i, name := range names {
		length := 1.15*style.Width(name) + 20
		if at.X+length > canvas.Max.X {
			at = vg.Point{X: canvas.Min.X, Y: at.Y - lineHeight}
		}
		mark(i, at.Add(vg.Point{X: 4}))
		canvas.FillText(style, at.Add(vg.Point{X: 10}), name)
		at.X += length
	}
	canvas.Max.Y = at.Y - lineHeight/2
	return canvas
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
