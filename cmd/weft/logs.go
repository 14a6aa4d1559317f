package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

const (
	// followPause lets the lines of a talkative process gather, so that following it costs its controller little.
	followPause = 20 * time.Millisecond
	refollow    = time.Second
)

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs [PROCESS]", Short: "Show the latest output of all processes, of one, or of an application's", Args: cobra.MaximumNArgs(1),
		Example: "  weft logs -f shop\n  weft logs -n 1000 --instance web2_00 icm",
	}
	found, asJSON := addObserveFlags(cmd), cmd.Flags().Bool("json", false, "print a JSON object for each line")
	follow := cmd.Flags().BoolP("follow", "f", false, "go on with new lines until interrupted")
	last := cmd.Flags().IntP("lines", "n", 200, "begin with the last `N` lines")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *last < 0 {
			return fmt.Errorf("--lines is %d; give 0 or more", *last)
		}
		return found.withSystem(cmd.Context(), func(system server.System) error {
			instances, reached, err := found.controllers(cmd.Context(), system)
			if err != nil {
				return err
			}
			r := &logReader{system: system, out: bufio.NewWriterSize(os.Stdout, outputBuffer), asJSON: *asJSON, instances: instances, reached: reached}
			for _, instance := range instances {
				r.sources = append(r.sources, server.Observation{Action: server.ActionLogs, Instance: instance, Process: strings.Join(args, ""), Last: *last})
			}
			return r.run(cmd.Context(), *last, *follow)
		})
	}
	return cmd
}

// logReader merges the lines of several controllers.
type logReader struct {
	system    server.System
	instances []string
	reached   map[string]bool
	sources   []server.Observation // one for each instance, with its cursor
	asJSON    bool

	printing sync.Mutex
	out      *bufio.Writer
}

// logLine is a line of "weft logs --json".
type logLine struct {
	Instance string `json:"instance"`
	server.LogLine
	Level      string            `json:"level"`
	Attributes map[string]string `json:"attributes,omitzero"`
}

func (r *logReader) run(ctx context.Context, last int, follow bool) error {
	answers, failures, err := observeAll(r.instances, r.sources[0].Process, func(i int) (server.Observed, error) { return r.history(ctx, &r.sources[i], last) })
	if err != nil {
		return err
	}
	var lines []logLine
	for i, answer := range answers {
		lines = append(lines, linesOf(r.instances[i], answer)...)
	}
	slices.SortStableFunc(lines, func(a, b logLine) int { return a.Time.Compare(b.Time) })
	if err := r.print(lines[max(len(lines)-last, 0):]); err != nil {
		return err
	} else if !follow || !slices.Contains(failures, nil) {
		return errors.Join(failures...)
	}
	ended := make(chan error, len(r.sources))
	for _, source := range r.sources {
		go func() { ended <- r.follow(ctx, source) }()
	}
	return <-ended
}

// history reads no more pages than it takes for the lines that were there at first.
func (r *logReader) history(ctx context.Context, source *server.Observation, last int) (all server.Observed, _ error) {
	if len(r.sources) > 1 && !r.reached[source.Instance] { // a second wait for it would hold up the lines that may explain why
		return all, errors.New("unreachable, so the lines from there are missing")
	}
	for more := true; more; {
		answer, err := r.system.Observe(ctx, *source)
		if err != nil {
			return all, err
		}
		all.Known, all.Logs.Lines = answer.Known, append(all.Logs.Lines, answer.Logs.Lines...)
		source.Cursor, more = answer.Logs.Cursor, answer.Logs.More && len(all.Logs.Lines) < last
	}
	return all, nil
}

// follow outlasts restarts of the controller and of central services. It returns when the output is closed.
func (r *logReader) follow(ctx context.Context, source server.Observation) error {
	source.Follow = true
	for failing := false; ; {
		answer, err := r.system.Observe(ctx, source)
		if err != nil {
			if !failing {
				r.warn("%s: %v; still trying", controllerName(source.Instance), err)
			}
			failing = true
			time.Sleep(refollow)
			continue
		}
		if failing, source.Cursor = false, answer.Logs.Cursor; answer.Logs.Missed {
			r.warn("lines of %s are missing here: they came faster than they were read", controllerName(source.Instance))
		}
		if err := r.print(linesOf(source.Instance, answer)); err != nil {
			return err
		}
		if !answer.Logs.More {
			time.Sleep(followPause)
		}
	}
}

func linesOf(instance string, answer server.Observed) (lines []logLine) {
	for _, line := range answer.Logs.Lines {
		lines = append(lines, logLine{Instance: instance, LogLine: line})
	}
	return lines
}

func (r *logReader) warn(format string, args ...any) {
	r.printing.Lock()
	defer r.printing.Unlock()
	fmt.Fprintln(os.Stderr, "weft:", printable(fmt.Sprintf(format, args...)))
}

func (r *logReader) print(lines []logLine) error {
	r.printing.Lock()
	defer r.printing.Unlock()
	for _, line := range lines {
		record := server.ParseLogLine(line.Text)
		if r.asJSON {
			fmt.Fprintln(r.out, printableJSON(line.with(record), ""))
			continue
		}
		name, level := line.Process, ""
		if len(r.instances) > 1 && line.Instance != "" {
			name = line.Instance + " " + name
		}
		if record.Level != slog.LevelInfo {
			level = record.Level.String() + " "
		}
		fmt.Fprintln(r.out, line.Time.Local().Format("2006-01-02 15:04:05.000"), printable("["+name+"] "+level+record.Summary))
	}
	return r.out.Flush()
}

func (l logLine) with(record server.LogRecord) logLine {
	if l.Level = strings.ToLower(record.Level.String()); len(record.Attributes) > 0 {
		l.Attributes = map[string]string{}
	}
	for _, a := range record.Attributes {
		l.Attributes[a.Key] = a.Value
	}
	return l
}
