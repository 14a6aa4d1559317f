package soak

import (
	"context"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

// gauge is a figure that must stay flat.
type gauge struct {
	key, title string
	decimals   int
	// allowed is the rise that is no leak. For what is counted, it is below one for each event of a kind in a third of 30 minutes.
	allowed float64
}

var (
	heap        = gauge{"heap_mib", "Live heap MiB", 1, 1}
	memory      = gauge{"memory_mib", "Resident MiB without files", 1, 6}
	descriptors = gauge{"descriptors", "Descriptors", 0, 3}
	mappings    = gauge{"mappings", "Shared mappings", 0, 3}
	goroutines  = gauge{"goroutines", "Goroutines", 0, 6}

	// The journal is preallocated in segments, and SQLite's log keeps the size of its busiest moment.
	journal     = gauge{"journal_mib", "Journal MiB", 1, 32}
	database    = gauge{"database_mib", "Database MiB", 1, 4}
	databaseLog = gauge{"database_log_mib", "Its log MiB", 1, 8}
	otherFiles  = gauge{"other_mib", "Other files MiB", 1, 1}
	fileCount   = gauge{"files", "Files beside the journal", 0, 3}

	processGauges   = []gauge{heap, memory, goroutines, descriptors, mappings}
	directoryGauges = []gauge{journal, database, databaseLog, otherFiles, fileCount}
)

// directory is the subject of directoryGauges. The others are processes.
const directory = "state directory"

// reading is one subject at one moment. A gauge that could not be read is missing.
type reading struct {
	pid    int
	values map[gauge]float64
}

// sample is a system at one moment.
type sample struct {
	minute   float64
	subjects map[string]reading
}

func (s *system) sample(ctx context.Context) map[string]reading {
	subjects := map[string]reading{directory: {values: measureDirectory(s.Dir)}}
	rows, _ := s.Processes() // too many missing samples fail the run
	for _, row := range slices.DeleteFunc(rows, func(row servers.Status) bool { return !serves(row) }) {
		subjects[row.Name] = reading{row.PID, s.measureProcess(ctx, row.PID)}
	}
	return subjects
}

func (s *system) measureProcess(ctx context.Context, pid int) map[gauge]float64 {
	values := map[gauge]float64{}
	profile := func(g gauge, kind string, unit float64) {
		if packed, err := s.output(ctx, "debug", strconv.Itoa(pid), kind, "--output", "-"); err == nil {
			if total, err := profileTotal(packed); err == nil {
				values[g] = float64(total) / unit
			}
		}
	}
	profile(goroutines, "goroutines", 1)
	profile(heap, "heap", rig.MiB)
	process, err := procfs.NewProc(pid)
	if err != nil {
		return values
	}
	if status, err := process.NewStatus(); err == nil {
		values[memory] = float64(status.RssAnon+status.RssShmem+status.VmSwap) / rig.MiB
	}
	if count, err := process.FileDescriptorsLen(); err == nil {
		values[descriptors] = float64(count)
	}
	if maps, err := process.ProcMaps(); err == nil {
		values[mappings] = float64(len(slices.DeleteFunc(maps, func(m *procfs.ProcMap) bool { return !m.Perms.Shared })))
	}
	return values
}

func measureDirectory(dir string) map[gauge]float64 {
	values := map[gauge]float64{}
	_ = filepath.Walk(dir, func(path string, file fs.FileInfo, err error) error {
		if err != nil || file.IsDir() {
			return nil // files come and go
		}
		part := otherFiles
		switch name := strings.TrimPrefix(path, dir+"/"); {
		case strings.HasPrefix(name, "journal/"):
			part = journal
		case name == "system.db":
			part = database
		case name == "system.db-wal":
			part = databaseLog
		}
		if values[part] += float64(file.Size()) / rig.MiB; part != journal {
			values[fileCount]++
		}
		return nil
	})
	return values
}

// series returns a subject's gauge over time, with NaN where it is missing.
func series(samples []sample, subject string, g gauge) []float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		var ok bool
		if values[i], ok = s.subjects[subject].values[g]; !ok {
			values[i] = math.NaN()
		}
	}
	return values
}
