package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/server"
)

// readingAt has one instance whose 20 workers have each used half a core and served 100 requests a second.
func readingAt(second int, name string) topReading {
	at := time.Unix(int64(second), 0)
	s := &server.Snapshot{Instance: name, State: "running", At: at, Timed: true,
		Applications: []server.Traffic{{App: name, Outcomes: map[string]uint64{"2xx": uint64(1990 * second), "5xx": uint64(10 * second)}}}}
	for i := range 20 {
		var p server.ProcessFigures
		p.Name, p.PID, p.State, p.Paused = fmt.Sprint(name, i), 1+i, "running", i == 19
		p.CPU, p.Counters = time.Duration(second)*time.Second/2, map[string]int64{"requests": int64(100 * second), "active": 0}
		s.Processes = append(s.Processes, p)
	}
	waiter := client.Row{Key: client.Exclusive("orders", name).Key}
	waiter.Label = name
	return topReading{at: at, snapshots: []*server.Snapshot{s}, problems: []string{name}, locks: &lockReading{at: at, waiting: []client.Row{waiter}}}
}

func TestTopComputesRatesAndSurvivesARestart(t *testing.T) {
	r := newTopReport(readingAt(10, "shop"), readingAt(14, "shop"))
	if p := r.Processes[0]; r.Traffic.PerSecond != 2000 || r.Applications[0].FailedPerSecond != 10 || p.CPUPercent != 50 || p.PerSecond != 100 {
		t.Errorf("got %+v and %+v", r.Traffic, p)
	}
	restarted := readingAt(1, "shop")
	restarted.snapshots[0].Started, restarted.snapshots[0].At = time.Unix(15, 0), time.Unix(16, 0)
	if r := newTopReport(readingAt(14, "shop"), restarted); r.Traffic.PerSecond != 0 {
		t.Errorf("got %+v", r.Traffic)
	}
}

func TestTopFitsItsTerminalAndKeepsTextAsText(t *testing.T) {
	const hostile = "世界\x1b[2J\n"
	for _, size := range []tea.WindowSizeMsg{{Width: 20, Height: 8}, {Width: 80, Height: 24}, {Width: 200, Height: 50}} {
		m := newLiveTop(readingAt(1, hostile), nil)
		var all string
		for _, message := range []tea.Msg{size, readingAt(2, hostile), tea.KeyPressMsg{Code: 'a', Text: "a"}, tea.KeyPressMsg{Code: tea.KeyPgDown}, tea.KeyPressMsg{Code: tea.KeyPgDown}} {
			m.Update(message)
			screen := m.View().Content
			if all += screen; strings.Count(screen, "\n") != size.Height-1 || strings.Contains(screen, "\x1b[2J") {
				t.Fatalf("at %v the screen is %q", size, screen)
			}
			for line := range strings.SplitSeq(screen, "\n") {
				if ansi.StringWidth(line) > size.Width {
					t.Errorf("%q is wider than %d", line, size.Width)
				}
			}
		}
		if size.Width >= 80 {
			systemtest.Contains(t, all, "the busiest 8 of 20", "paused", "WAITER", `世界\x1b[2J\n, since`)
		}
	}
}

func TestAFeedDoesNotWaitForAHungProcess(t *testing.T) {
	answers := make(chan int, 1)
	f := feed[int]{who: "it", ask: func(context.Context) (int, error) { return <-answers, nil }}
	take := func(patience time.Duration) (int, error) {
		f.start(t.Context())
		return f.take(patience)
	}
	if _, err := take(0); err == nil {
		t.Error("there is an answer before the first")
	}
	answers <- 1
	first, firstErr := take(time.Hour)
	_, _ = take(0)
	f.silentSince = f.silentSince.Add(-topStale)
	_, stale := take(0)
	answers <- 2
	if second, err := take(time.Hour); first != 1 || stale == nil || second != 2 || errors.Join(firstErr, err) != nil {
		t.Errorf("got %d, %v, then %v, then %d, %v", first, firstErr, stale, second, err)
	}
}

func TestMomentsAndBriefNumbers(t *testing.T) {
	now := time.Date(2030, 5, 2, 1, 0, 0, 0, time.UTC)
	for text, ago := range map[string]time.Duration{"10m": 10 * time.Minute, "00:59:30": 30 * time.Second, "23:00": 2 * time.Hour, "2030-05-01T01:00:00Z": 24 * time.Hour} {
		if at, err := parseMoment(text, now); err != nil || now.Sub(at) != ago {
			t.Errorf("%s is %v, %v", text, at, err)
		}
	}
	if _, err := parseMoment("-1h", now); err == nil {
		t.Error("the future is a moment")
	}
	got := fmt.Sprintln(briefTime(999400), briefTime(999600), briefTime(12345678), briefTime(90*time.Second), briefCount(0.5), briefCount(999.6), briefCount(int64(1234567)))
	if want := "999µs 1.00ms 12.3ms 90.0s 0.5 1.00k 1.23M\n"; got != want {
		t.Errorf("got %s", got)
	}
}
