package main

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weft/weft/server"
)

func debugCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "debug PROCESS [stacks|cpu|heap|goroutines]", Short: "Print the stacks of a process, or save a profile of it",
		Example: "  weft debug shop/1\n  weft debug icm cpu --duration 30s -o icm.pprof && go tool pprof icm.pprof",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 1 || len(args) > 2 || args[0] == "" {
				return errors.New("name one process, and optionally a profile, as in weft debug shop/1 heap; weft ps lists the processes")
			}
			return nil
		},
	}
	found, o := addObserveFlags(cmd), server.Observation{Action: server.ActionDebug}
	duration := cmd.Flags().Duration("duration", 10*time.Second, "how long a CPU profile takes")
	path := cmd.Flags().StringP("output", "o", "", "write to this `FILE`, or with - to stdout (default stdout for stacks, and else a new file)")
	cmd.Flags().BoolVar(&o.Kill, "kill", false, "get the stacks of a process that does not answer by ending it; it is then started again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.Process, o.Profile.Kind = args[0], cmp.Or(server.ProfileKind(strings.Join(args[1:], "")), server.ProfileStacks)
		switch {
		case o.Profile.Kind == server.ProfileCPU:
			o.Profile.Duration = *duration
		case cmd.Flags().Changed("duration"):
			return errors.New("only a CPU profile has a duration; write weft debug PROCESS cpu")
		}
		if o.Profile.Kind != server.ProfileStacks {
			if o.Kill {
				return errors.New("--kill gives only stacks")
			} else if *path == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("a profile is not text; give -o a file, or redirect the output")
			}
		}
		if err := o.Profile.Check(); err != nil {
			return err
		}
		return found.withSystem(cmd.Context(), func(system server.System) (err error) {
			if o.Instance, err = found.instanceOf(cmd.Context(), system, o.Process); err != nil {
				return err
			}
			answer, err := system.Observe(cmd.Context(), o)
			if err != nil {
				return err
			}
			return saveProfile(answer, o.Profile.Kind, *path)
		})
	}
	return cmd
}

// instanceOf prefers the state directory's own process to others of its name.
func (f *observeFlags) instanceOf(ctx context.Context, system server.System, process string) (string, error) {
	rows, err := f.processes(ctx, system, func(own []server.ProcessStatus) bool {
		return slices.ContainsFunc(own, func(row server.ProcessStatus) bool { return namedBy(process, row) })
	})
	var known, instances []string
	for _, row := range rows {
		if known = append(known, row.Name); namedBy(process, row) && !slices.Contains(instances, cmp.Or(row.Instance, centralOnly)) {
			instances = append(instances, cmp.Or(row.Instance, centralOnly))
		}
	}
	switch {
	case err != nil:
		return "", err
	case len(instances) == 0:
		return "", unknownProcess(process, known)
	case len(instances) > 1:
		return "", fmt.Errorf("there are several of %s; choose --instance from %s", process, strings.Join(instances, ", "))
	case instances[0] == centralOnly:
		return "", nil
	}
	return instances[0], nil
}

func saveProfile(answer server.Observed, kind server.ProfileKind, path string) (err error) {
	write := func(to io.Writer) error {
		_, err := to.Write(answer.Profile)
		return err
	}
	mode := os.O_TRUNC
	if kind == server.ProfileStacks {
		path, write = cmp.Or(path, "-"), func(to io.Writer) error { return writeStacks(to, answer.Profile) }
	} else if path == "" {
		path, mode = fmt.Sprintf("%s-%s-%s.pprof", strings.ReplaceAll(answer.Process, "/", "-"), kind, time.Now().Format("20060102T150405.000")), os.O_EXCL
	}
	if path == "-" {
		return write(os.Stdout)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Close()); err == nil {
		fmt.Println(printable(path))
	}
	return err
}

// writeStacks keeps the tab that begins a frame's second line, by which tools read stacks.
func writeStacks(to io.Writer, packed []byte) error {
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	const longestLine = 1 << 20
	lines, out := bufio.NewScanner(text), bufio.NewWriter(to)
	for lines.Buffer(nil, longestLine); lines.Scan(); {
		line, indented := strings.CutPrefix(lines.Text(), "\t")
		if indented {
			fmt.Fprint(out, "\t")
		}
		fmt.Fprintln(out, printable(line))
	}
	return errors.Join(lines.Err(), out.Flush())
}
