package controller

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/server/internal/journald"
	"github.com/weft/weft/server/internal/loghistory"
)

const (
	// maxLine is where a longer line of a child is split.
	maxLine = 64 << 10
	// ownBacklog is how many lines of the controller may wait for a blocked terminal.
	ownBacklog = 4096
	// lastOutput bounds the wait for a pipe that an escaped descendant holds
	// open, or for a terminal that takes nothing.
	lastOutput = time.Second
)

// output merges the lines of all processes, each behind its name, and keeps the latest. A child that
// writes faster than the terminal reads waits, as it would alone. The
// controller never waits, because then it could not supervise.
type output struct {
	stdout, stderr *lockedWriter
	history        *loghistory.History
	own            journald.Source
	ownLines       chan string
	ownUnwritten   sync.WaitGroup
	dropped        atomic.Uint64
}

type lockedWriter struct {
	sync.Mutex
	to      io.Writer
	journal *journald.Journal // if that is what to leads to
	batch   []byte
}

func newLockedWriter(to io.Writer) *lockedWriter {
	return &lockedWriter{to: to, journal: journald.Open(to)}
}

func (w *lockedWriter) write(from journald.Source, lines ...string) {
	w.Lock()
	defer w.Unlock()
	if w.journal != nil {
		for _, line := range lines {
			w.journal.Write(from, line)
		}
		return
	}
	w.batch = w.batch[:0]
	for _, line := range lines {
		w.batch = append(append(append(append(append(w.batch, '['), from.Process...), "] "...), line...), '\n')
	}
	_, _ = w.to.Write(w.batch) // a closed terminal is no reason to stop serving
}

func newOutput(stdout, stderr io.Writer, instance string) *output {
	o := &output{
		stdout: newLockedWriter(stdout), stderr: newLockedWriter(stderr), history: loghistory.New(),
		own: journald.Source{Process: string(RoleController), Instance: instance, PID: os.Getpid()}, ownLines: make(chan string, ownBacklog),
	}
	if sameFile(stdout, stderr) {
		o.stdout = o.stderr // after 2>&1, a pipe would mix long writes in the middle of a line
	}
	go func() {
		for line := range o.ownLines {
			o.stderr.write(o.own, line)
			o.ownUnwritten.Done()
		}
	}()
	return o
}

func sameFile(a, b io.Writer) bool {
	stat := func(w io.Writer) (info os.FileInfo) {
		if file, ok := w.(*os.File); ok {
			info, _ = file.Stat() // nil is the same as nothing
		}
		return info
	}
	return os.SameFile(stat(a), stat(b))
}

// Write takes one line of the controller's own log.
func (o *output) Write(written []byte) (int, error) {
	line := strings.TrimSuffix(string(written), "\n")
	o.remember(o.own, "stderr", line[:min(len(line), maxLine)])
	o.ownUnwritten.Add(1)
	select {
	case o.ownLines <- line:
	default:
		o.dropped.Add(1)
		o.ownUnwritten.Done()
	}
	return len(written), nil
}

func (o *output) remember(from journald.Source, stream string, lines ...string) {
	now := time.Now()
	for _, line := range lines {
		o.history.Add(loghistory.Line{Time: now, Process: from.Process, PID: from.PID, Stream: stream, Text: line})
	}
}

// close waits a little for the controller's last lines.
func (o *output) close() { waitAtMost(lastOutput, o.ownUnwritten.Wait) }

// collect copies a child's output until the pipes close. The function that it
// returns waits for that.
func (o *output) collect(p *child, stdout, stderr *os.File) (await func()) {
	from := journald.Source{Process: p.unit.name, Instance: o.own.Instance, PID: p.process.Pid}
	if p.unit.recipe != nil {
		from.App = p.unit.recipe.settings.Name
	}
	pass := func(stream string, to *lockedWriter) func([]string) {
		return func(lines []string) {
			o.remember(from, stream, lines...)
			to.write(from, lines...)
		}
	}
	var copying sync.WaitGroup
	copying.Go(func() { copyLines(pass("stdout", o.stdout), stdout, func([]byte) bool { return true }) })
	copying.Go(func() { copyLines(pass("stderr", o.stderr), stderr, p.stderr.add) })
	return func() { waitAtMost(lastOutput, copying.Wait) }
}

func waitAtMost(timeout time.Duration, wait func()) {
	done := make(chan struct{})
	go func() {
		wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(timeout):
	}
}

// copyLines passes on all the lines of one read at once, so a busy log costs few system calls.
func copyLines(pass func(lines []string), from *os.File, show func(line []byte) bool) {
	defer from.Close()
	reader := bufio.NewReaderSize(from, maxLine)
	var batch []string
	for {
		line, err := reader.ReadSlice('\n')
		if text := bytes.TrimSuffix(line, []byte("\n")); len(line) > 0 && show(text) {
			batch = append(batch, string(text))
		}
		buffered, _ := reader.Peek(reader.Buffered())
		if len(batch) > 0 && bytes.IndexByte(buffered, '\n') < 0 {
			pass(batch)
			clear(batch)
			batch = batch[:0]
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}
