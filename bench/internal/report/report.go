package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Report prints each table as it is added, and keeps all of them for JSON.
type Report struct {
	Suite    string            `json:"suite,omitzero"`
	Command  string            `json:"command"`
	Started  time.Time         `json:"started"`
	Seconds  float64           `json:"seconds"`
	Failure  string            `json:"failure,omitzero"`
	Hardware string            `json:"hardware"`
	Versions map[string]string `json:"versions"`
	Skipped  []string          `json:"skipped,omitempty"`
	Tables   []Table           `json:"tables"`

	// Path, if set, is where the report is saved after each table, so that a crash loses little.
	Path string `json:"-"`

	markdown io.Writer
}

// New starts a report on the running command.
func New(markdown io.Writer) *Report {
	var system unix.Utsname
	_ = unix.Uname(&system) // fails only for a bad pointer
	return &Report{
		Command:  strings.Join(append([]string{"weft-bench"}, os.Args[1:]...), " "),
		Started:  time.Now().UTC().Truncate(time.Second),
		Hardware: hardware(),
		Versions: map[string]string{
			"Linux": unix.ByteSliceToString(system.Release[:]),
			"Go":    strings.TrimPrefix(runtime.Version(), "go"),
			"Weft":  revision(),
		},
		markdown: markdown,
	}
}

func hardware() string {
	model := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
			model = cpus[0].ModelName
			if slices.Contains(cpus[0].Flags, "hypervisor") {
				model += " (virtual machine)"
			}
		}
	}
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system) // fails only for a bad pointer
	return fmt.Sprintf("%s, %d CPUs, %.0f GiB", model, runtime.NumCPU(), float64(system.Totalram)*float64(system.Unit)/(1<<30))
}

func revision() string {
	commit, modified := "unknown", ""
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			switch {
			case setting.Key == "vcs.revision":
				commit = fmt.Sprintf("%.12s", setting.Value)
			case setting.Key == "vcs.modified" && setting.Value == "true":
				modified = " (modified)"
			}
		}
	}
	return commit + modified
}

// Add prints a table.
func (r *Report) Add(table Table) {
	r.Tables = append(r.Tables, table)
	fmt.Fprintln(r.markdown, table.Markdown())
	_ = r.Save(errors.New("it did not finish")) // the last Save reports what fails
}

// Save writes the report to Path, if there is one, with the reason for which the run has failed.
func (r *Report) Save(failure error) error {
	if r.Failure = ""; failure != nil {
		r.Failure = failure.Error()
	}
	if r.Path == "" {
		return nil
	}
	return r.WriteJSON(r.Path)
}

// Skip records what was left out and why.
func (r *Report) Skip(what string, reason error) {
	if line := fmt.Sprintf("%s: %v", what, reason); !slices.Contains(r.Skipped, line) {
		r.Skipped = append(r.Skipped, line)
	}
}

// Finish prints what a reader needs to repeat the run.
func (r *Report) Finish() { fmt.Fprint(r.markdown, r.Setup()) }

// Setup is what Finish prints.
func (r *Report) Setup() string {
	items := []string{"Command: `" + r.Command + "`", fmt.Sprint("Hardware: ", r.Hardware), "Versions: " + r.versions()}
	for _, skipped := range r.Skipped {
		items = append(items, "Skipped "+skipped)
	}
	if slices.ContainsFunc(r.Tables, Table.hasSpread) {
		items = append(items, spreadNote)
	}
	return "### Setup\n\n" + bullets(items)
}

func bullets(items []string) string { return "- " + strings.Join(items, "\n- ") + "\n" }

const spreadNote = "In brackets are the quartiles: half of the rounds were between them."

func (t Table) hasSpread() bool {
	return slices.ContainsFunc(t.Columns, func(c Column) bool { return c.Spread })
}

func (r *Report) versions() string {
	var versions []string
	for _, name := range slices.Sorted(maps.Keys(r.Versions)) {
		versions = append(versions, name+" "+r.Versions[name])
	}
	return strings.Join(versions, ", ")
}

// WriteJSON writes the whole report to a file.
func (r *Report) WriteJSON(path string) error {
	r.Seconds = time.Since(r.Started).Round(time.Second).Seconds()
	content, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(content, '\n'), 0o644)
}

// Read returns the report that WriteJSON has written.
func Read(path string) (*Report, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := new(Report)
	if err := json.Unmarshal(content, r); err != nil {
		return nil, fmt.Errorf("%s is not a report of weft-bench: %w", path, err)
	}
	return r, nil
}
