package controller

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/journald"
)

var must = testenv.Check

func TestBackoff(t *testing.T) {
	for _, c := range []struct {
		how   ending
		lived time.Duration
		want  string
	}{
		{neverServed, 0, "[0s 100ms 200ms 400ms 800ms 1.6s 3.2s 6.4s 12.8s 25.6s 30s 30s]"},
		{neverServed, time.Hour, "[0s 100ms 200ms 400ms 800ms 1.6s 3.2s 6.4s 12.8s 25.6s 30s 30s]"},
		{exitedByItself, time.Second, "[0s 100ms 200ms 400ms 800ms 1.6s 2s 2s 2s 2s 2s 2s]"},
		{exitedByItself, stableAfter, "[0s 0s 0s 0s 0s 0s 0s 0s 0s 0s 0s 0s]"},
		{killedFromOutside, 0, "[0s 10ms 10ms 10ms 10ms 10ms 10ms 10ms 10ms 10ms 10ms 10ms]"},
	} {
		var b backoff
		var delays []time.Duration
		for range 12 {
			delays = append(delays, b.next(c.how, c.lived))
		}
		if got := fmt.Sprint(delays); got != c.want {
			t.Errorf("ending %d after %v: %s", c.how, c.lived, got)
		}
		if delay := b.next(exitedByItself, stableAfter); delay != 0 {
			t.Errorf("ending %d: a stable run is still followed by %v", c.how, delay)
		}
	}
}

func TestTailKeepsTheLastLinesAndThePanic(t *testing.T) {
	var tail stderrTail
	if lines, _, _ := tail.summary(); lines == nil {
		t.Error("JSON would show null for no lines")
	}
	tail.add([]byte("panic: out of yarn"))
	reused := make([]byte, 0, 16)
	for i := range 50 {
		tail.add(fmt.Appendf(reused, "line %d", i))
	}
	tail.add(bytes.Repeat([]byte("x"), 5000))
	lines, crash, stacks := tail.summary()
	if len(lines) != tailLines || lines[0] != "line 31" || len(lines[tailLines-1]) != tailLineSize {
		t.Errorf("lines %.20q", lines)
	}
	if crash != "panic: out of yarn" || stacks != "" {
		t.Errorf("crash %q, stacks %q", crash, stacks)
	}
}

func TestStacksGoToOneOfAFewFiles(t *testing.T) {
	dir := t.TempDir()
	for i := range maxStacksFiles + 5 {
		var tail stderrTail
		tail.add([]byte("before"))
		must(t, tail.keepStacks(dir, fmt.Sprintf("shop/%02d", i)))
		if tail.add([]byte("goroutine 1")) {
			t.Error("stacks flood the terminal")
		}
		tail.close()
		lines, _, path := tail.summary()
		if kept, _ := os.ReadFile(path); string(kept) != "goroutine 1\n" || !slices.Equal(lines, []string{"before"}) {
			t.Errorf("file %q, lines %q", kept, lines)
		}
	}
	kept, _ := os.ReadDir(filepath.Join(dir, stacksDir))
	if len(kept) != maxStacksFiles || !strings.HasSuffix(kept[0].Name(), "-shop-05.txt") {
		t.Errorf("kept %v", kept)
	}
}

func TestLinesAreTagged(t *testing.T) {
	long := strings.Repeat("x", maxLine)
	for written, want := range map[string]string{
		"":              "",
		"a\n\nb\n":      "[w] a\n[w] \n[w] b\n",
		"no newline":    "[w] no newline\n",
		long + "rest\n": "[w] " + long + "\n[w] rest\n",
	} {
		from, child, err := os.Pipe()
		must(t, err)
		go func() {
			defer child.Close()
			for piece := range slices.Chunk([]byte(written), 3) {
				_, _ = child.Write(piece)
			}
		}()
		var got bytes.Buffer
		copyLines(func(lines []string) { newLockedWriter(&got).write(journald.Source{Process: "w"}, lines...) }, from, func([]byte) bool { return true })
		if got.String() != want {
			t.Errorf("%.20q became %.40q", written, got.String())
		}
	}
}

func TestLinesStayWholeWhenBothStreamsShareAPipe(t *testing.T) {
	merged, stdout, err := os.Pipe()
	must(t, err)
	defer merged.Close()
	stderr, err := os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", stdout.Fd()), os.O_WRONLY, 0)
	must(t, err)
	o := newOutput(stdout, stderr, "")
	const lines, size = 200, 20_000
	for letter, to := range map[string]*lockedWriter{"o": o.stdout, "e": o.stderr} {
		go func() {
			for range lines {
				to.write(journald.Source{Process: letter}, strings.Repeat(letter, size))
			}
		}()
	}
	all := make([]byte, 2*lines*(size+len("[o] \n")))
	_, err = io.ReadFull(merged, all)
	must(t, err)
	for line := range bytes.Lines(all) {
		if bytes.Count(line, line[1:2]) != size+1 {
			t.Fatal("two lines are mixed")
		}
	}
}

func TestOwnLogNeverWaitsForTheTerminal(t *testing.T) {
	terminal, blocked := io.Pipe()
	defer terminal.Close()
	o := newOutput(blocked, blocked, "")
	for i := range 2 * ownBacklog {
		fmt.Fprintln(o, "line", i)
	}
	first := make([]byte, 100)
	if n, _ := terminal.Read(first); string(first[:n]) != "[controller] line 0\n" {
		t.Errorf("got %q", first[:n])
	}
}

func TestSignalDeliveredTwiceCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := false
		c := &controller{askStop: func() { asked = true }}
		signals := make(chan os.Signal)
		go c.obeySignals(signals)
		hurriedAfterSignal := func() bool {
			signals <- syscall.SIGTERM
			synctest.Wait()
			return c.hurried
		}
		if hurriedAfterSignal() || !asked {
			t.Fatal("the first signal did not begin a gentle stop")
		}
		if hurriedAfterSignal() {
			t.Fatal("an echo ended the drain")
		}
		if time.Sleep(signalEcho); !hurriedAfterSignal() {
			t.Error("a later signal was ignored")
		}
	})
}
