package userload

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/weft/weft/bench/internal/chart"
	"github.com/weft/weft/bench/internal/load"
	"github.com/weft/weft/bench/internal/report"
)

// Result is what --json prints.
type Result struct {
	Target string  `json:"target"`
	Rate   float64 `json:"rate"`
	// Reached is the successes for each second until the last outcome.
	Reached float64 `json:"reached_rate"`
	Span
	Interrupted bool      `json:"interrupted"`
	Unfinished  int64     `json:"unfinished"`
	Failures    []Failure `json:"errors"`
	Warnings    []string  `json:"warnings"`
	Timeline    []Span    `json:"timeline"`
	Plot        string    `json:"plot,omitzero"`
}

// lateShare is how many operations may be sent late before the rate counts as not kept.
const lateShare = 0.01

// result is for a run that is over.
func (r *recorder) result(target string, p pace, seconds float64) Result {
	result := Result{Target: target, Rate: p.rate, Span: r.whole.span(0), Unfinished: r.unfinished, Timeline: r.spans, Failures: []Failure{}, Warnings: []string{}}
	result.Seconds, result.Reached = seconds, float64(result.Succeeded)/seconds
	for _, failure := range r.failures {
		result.Failures = append(result.Failures, *failure)
	}
	slices.SortFunc(result.Failures, func(a, b Failure) int { return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Kind, b.Kind)) })

	all := float64(result.Succeeded + result.Failed + result.Unfinished)
	if late := float64(result.Late); late > lateShare*all {
		cause := "the generator got too little CPU; lower --rate, or run it on a host of its own"
		if 2*r.crowded > result.Late {
			cause = fmt.Sprintf("all %d places were taken; the system or the generator is at its limit, or the rate needs a higher --concurrency", p.concurrency)
		}
		result.Warnings = append(result.Warnings,
			fmt.Sprintf("the rate was not kept: %.1f%% were sent over %v late, which counts as latency. Mostly %s", 100*late/all, load.Tardy, cause))
	}
	return result
}

func count(n int64) string { return report.Number(n).Format(0) }

func millis(n report.Number) string {
	switch {
	case n < 10:
		return n.Format(3) + " ms"
	case n >= 10:
		return n.Format(1) + " ms"
	}
	return "-"
}

func perSecond(rate float64) string { return strconv.FormatFloat(rate, 'f', -1, 64) + "/s" }

func (s Span) progress() string {
	line := fmt.Sprintf("%5.0f s %9s ok %7s failed   p50 %10s   p99 %10s   longest %10s",
		s.Seconds, count(s.Succeeded), count(s.Failed), millis(s.P50), millis(s.P99), millis(s.Longest))
	if s.Late > 0 {
		line += fmt.Sprintf("   %s sent late", count(s.Late))
	}
	return line
}

func (r Result) print(to io.Writer) error {
	out := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "Target\t%s\n", r.Target)
	fmt.Fprintf(out, "Rate\t%s asked; %s/s succeeded over %.1f s\n", perSecond(r.Rate), report.Number(r.Reached).Format(1), r.Seconds)
	fmt.Fprintf(out, "Outcomes\t%s succeeded, %s failed\n", count(r.Succeeded), count(r.Failed))
	if r.Interrupted {
		fmt.Fprintf(out, "Interrupted\t%s unfinished\n", count(r.Unfinished))
	}
	fmt.Fprintf(out, "Latency\tp50 %s, p90 %s, p99 %s, p99.9 %s, longest %s\n", millis(r.P50), millis(r.P90), millis(r.P99), millis(r.P999), millis(r.Longest))
	for _, failure := range r.Failures {
		if fmt.Fprintf(out, "Error\t%s × %s", count(failure.Count), failure.Kind); failure.First != failure.Kind {
			fmt.Fprintf(out, ", first: %q", failure.First)
		}
		fmt.Fprintln(out)
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(out, "Warning\t%s\n", warning)
	}
	if r.Plot != "" {
		fmt.Fprintf(out, "Plot\t%s\n", r.Plot)
	}
	return out.Flush()
}

func (r Result) savePlot(path string) error {
	over := func(name string, value func(Span) report.Number) chart.Line {
		line := chart.Line{Name: name}
		for _, span := range r.Timeline {
			line.X, line.Y = append(line.X, span.Seconds), append(line.Y, float64(value(span)))
		}
		return line
	}
	percentiles := chart.Line{Name: "whole run"}
	for i, latency := range []report.Number{r.P50, r.P90, r.P99, r.P999, r.P9999, r.Longest} {
		percentiles.X, percentiles.Y = append(percentiles.X, float64(i)), append(percentiles.Y, float64(latency))
	}
	return chart.SaveLines(path,
		chart.Panel{Title: "Latency at " + perSecond(r.Rate) + ", ms", XLabel: "Seconds", Logarithmic: true, Lines: []chart.Line{
			over("p50", func(s Span) report.Number { return s.P50 }),
			over("p99", func(s Span) report.Number { return s.P99 }),
			over("longest", func(s Span) report.Number { return s.Longest }),
		}},
		chart.Panel{Title: "Latency of the whole run, ms", XLabel: "Percentile", Logarithmic: true, Lines: []chart.Line{percentiles},
			XTicks: []string{"50", "90", "99", "99.9", "99.99", "100"}})
}
