package soak

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/bench/internal/chart"
	"github.com/weft/weft/bench/internal/report"
)

// conclude prints and saves the results, and returns what keeps the run from passing.
func (r *run) conclude(results *report.Report) error {
	processes, growing := r.trends("soak-processes", "Processes, in the middle third and in the last", "System, process", processGauges)
	files, growingFiles := r.trends("soak-files", "State directories, in the middle third and in the last", "System", directoryGauges)
	processes.Notes = append(processes.Notes, rule)
	if time.Since(r.began) < fullLength {
		files.Notes = append(files.Notes, fmt.Sprintf("In a run of under %v, the journal, the database and heaps may still be filling up to their bounds.", fullLength))
	}
	operations, idle := r.operations()
	errs := slices.Concat(growing, growingFiles, idle, r.replaced())
	if r.failures > 0 {
		errs = append(errs, fmt.Errorf("%d operations or events failed", r.failures))
	}
	var markdown strings.Builder
	for _, table := range []report.Table{processes, files, operations} {
		results.Add(table)
		markdown.WriteString(table.Markdown() + "\n")
	}
	results.Finish()
	markdown.WriteString(results.Setup())
	err := errors.Join(append(errs,
		results.WriteJSON(filepath.Join(r.out, "soak.json")),
		os.WriteFile(filepath.Join(r.out, "soak.md"), []byte(markdown.String()), 0o644),
		chart.SaveLines(filepath.Join(r.out, "soak.svg"), r.panels()...))...)
	if err == nil {
		fmt.Printf("\nEverything stayed flat, and no answer was wrong. The samples and the plot are in %s.\n", r.out)
	}
	return err
}

// subjects returns the names of those that have a gauge.
func subjects(samples []sample, g gauge) []string {
	found := map[string]bool{}
	for _, s := range samples {
		for name := range s.subjects {
			if (name == directory) == slices.Contains(directoryGauges, g) {
				found[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func minutes(samples []sample) (all []float64) {
	for _, s := range samples {
		all = append(all, s.minute)
	}
	return all
}

// lives counts the processes that samples found under a name.
func lives(samples []sample, subject string) int {
	pids := map[int]bool{}
	for _, s := range samples {
		if found, ok := s.subjects[subject]; ok {
			pids[found.pid] = true
		}
	}
	return len(pids)
}

// replaced reports the processes that should have lasted and did not, and so may have hidden a leak.
func (r *run) replaced() (problems []error) {
	for i, s := range r.systems {
		for _, name := range s.lasting {
			if count := lives(r.samples[i], name); count != 1 {
				problems = append(problems, fmt.Errorf("%s, %s should last throughout, but had %d lives", s.name, name, count))
			}
		}
	}
	return problems
}

// trends has a row for each subject, with its samples as the rounds.
func (r *run) trends(id, title, heading string, gauges []gauge) (t report.Table, problems []error) {
	const keyLives, suffixBefore = "lives", "_before"
	t = report.Table{ID: id, Title: title, Subject: heading}
	if !slices.Equal(gauges, directoryGauges) {
		t.Columns = []report.Column{{Key: keyLives, Title: "Lives seen"}}
	}
	var allowed []string
	for _, g := range gauges {
		t.Columns = append(t.Columns, report.Column{Key: g.key, Title: g.title, Decimals: g.decimals, From: g.key + suffixBefore})
		allowed = append(allowed, fmt.Sprint(g.title, ": ", g.allowed))
	}
	t.Notes = []string{"Medians. The rise allowed is " + strings.Join(allowed, "; ") + "."}
	for i, s := range r.systems {
		samples := r.samples[i]
		if len(samples) == 0 {
			problems = append(problems, fmt.Errorf("%s has no samples", s.name))
		}
		for _, subject := range subjects(samples, gauges[0]) {
			row := report.NewRow(strings.TrimSuffix(s.name+", "+subject, ", "+directory), map[string]float64{keyLives: float64(lives(samples, subject))})
			row.SetRounds("minute", minutes(samples))
			for _, g := range gauges {
				values := series(samples, subject, g)
				went := judge(values)
				row.SetRounds(g.key, values)
				row.Set(g.key+suffixBefore, went.before)
				row.Set(g.key, went.after)
				if math.IsNaN(went.rise) {
					problems = append(problems, fmt.Errorf("%s: %s has too few samples", row.Name, g.title))
				} else if !went.flat(g.allowed) {
					problems = append(problems, fmt.Errorf("%s: %s grows by %.1f", row.Name, g.title, went.rise))
				}
			}
			t.Rows = append(t.Rows, row)
		}
	}
	for _, problem := range problems {
		t.Notes = append(t.Notes, fmt.Sprintf("**%v.**", problem))
	}
	return t, problems
}

// operations also reports the kinds that never succeeded, since an idle system is flat too.
func (r *run) operations() (t report.Table, idle []error) {
	const keyRight, keyExcused, keyFailed = "right", "excused", "failed"
	t = report.Table{ID: "soak-operations", Title: "Operations and events", Subject: "Kind", Columns: []report.Column{
		{Key: keyRight, Title: "Right"}, {Key: keyExcused, Title: "Failed at a kill"}, {Key: keyFailed, Title: "Wrong, or failed otherwise"},
	}}
	for _, name := range slices.Sorted(maps.Keys(r.counts)) {
		counts := r.counts[name]
		t.Rows = append(t.Rows, report.NewRow(name, map[string]float64{
			keyRight: float64(counts.right.Load()), keyExcused: float64(counts.excused.Load()), keyFailed: float64(counts.failed.Load()),
		}))
		if counts.right.Load() == 0 {
			idle = append(idle, fmt.Errorf("%s: none succeeded", name))
		}
	}
	return t, idle
}

// panels has the systems side by side.
func (r *run) panels() (panels []chart.Panel) {
	for _, gauges := range [][]gauge{{heap}, {memory}, {goroutines}, {descriptors}, {journal, database, otherFiles}} {
		for i, s := range r.systems {
			samples := r.samples[i]
			panel := chart.Panel{Title: s.name + ": " + gauges[0].title, XLabel: "Minutes"}
			for _, g := range gauges {
				for _, subject := range subjects(samples, g) {
					// An application's workers are alike, and share a colour.
					name, _, _ := strings.Cut(subject, "/")
					if subject == directory {
						name, panel.Title = strings.ToLower(strings.TrimSuffix(g.title, " MiB")), s.name+": State directory MiB"
					}
					panel.Lines = append(panel.Lines, chart.Line{Name: name, X: minutes(samples), Y: series(samples, subject, g)})
				}
			}
			panels = append(panels, panel)
		}
	}
	return panels
}
