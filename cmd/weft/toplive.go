package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/weft/weft/server"
)

const (
	// topWindow is how many intervals the live figures cover, so that they do not flicker.
	topWindow  = 5
	topHistory = 32
	// livePatience is how long a hung process can delay the screen.
	livePatience = 250 * time.Millisecond
)

// liveTop is the model of "weft top" on a terminal.
type liveTop struct {
	next     tea.Cmd      // waits for the next reading
	readings []topReading // the window, the oldest first
	view     topView
	frozen   bool

	width, height, scroll int
}

func runLiveTop(ctx context.Context, source *topSource, first topReading, interval time.Duration) error {
	due := time.Now().Add(min(interval, livePatience)) // rates come soon after the first screen
	m := newLiveTop(first, func() tea.Msg {
		time.Sleep(time.Until(due))
		due = time.Now().Add(interval)
		return source.read(ctx, livePatience)
	})
	if _, err := tea.NewProgram(m, tea.WithContext(ctx), tea.WithFPS(20)).Run(); !errors.Is(err, tea.ErrInterrupted) {
		return err
	}
	return nil
}

func newLiveTop(first topReading, next tea.Cmd) *liveTop {
	return &liveTop{next: next, readings: []topReading{first}, view: topView{report: newTopReport(first, first), brief: true, live: true}}
}

func (m *liveTop) Init() tea.Cmd { return m.next }

func (m *liveTop) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	var command tea.Cmd
	switch message := message.(type) {
	case topReading:
		m.take(message)
		command = m.next
	case tea.WindowSizeMsg:
		m.width, m.height = message.Width, message.Height
	case tea.KeyPressMsg:
		command = m.press(message.String())
	}
	m.scroll = max(min(m.scroll, len(m.view.body(m.width))-m.room()), 0)
	return m, command
}

func (m *liveTop) take(reading topReading) {
	latest := newTopReport(m.readings[len(m.readings)-1], reading).Traffic
	m.readings = append(m.readings[max(len(m.readings)-topWindow, 0):], reading)
	if v := &m.view; !m.frozen {
		v.report = newTopReport(m.readings[0], reading)
		v.rates = append(v.rates[max(len(v.rates)-topHistory, 0):], latest.PerSecond)
		v.tails = append(v.tails[max(len(v.tails)-topHistory, 0):], float64(latest.Recent[server.StageTotal].P99))
	}
}

func (m *liveTop) press(key string) tea.Cmd {
	switch v := &m.view; key {
	case "q", "esc", "ctrl+c":
		return tea.Quit
	case "ctrl+z":
		return tea.Suspend
	case "up", "k":
		m.scroll--
	case "down", "j":
		m.scroll++
	case "pgup":
		m.scroll -= m.room()
	case "pgdown":
		m.scroll += m.room()
	case "space":
		m.frozen = !m.frozen
	case "s":
		v.sinceStart = !v.sinceStart
	case "e":
		v.brief = !v.brief
	case "a":
		apps := v.report.Applications
		next := slices.IndexFunc(apps, func(t topTraffic) bool { return t.App == v.app }) + 1
		if v.app = ""; next < len(apps) {
			v.app = apps[next].App
		}
	}
	return nil
}

// room is how many lines the body has, between the head and the keys.
func (m *liveTop) room() int { return max(m.height-len(m.view.head())-1, 1) }

func (m *liveTop) View() tea.View {
	body := m.view.body(m.width)
	shown := make([]string, m.room())
	hidden := len(body) - m.scroll - copy(shown, body[m.scroll:])
	lines := slices.Concat(m.view.head(), shown, []string{m.keys(hidden)})
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, m.width, "…")
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	view.AltScreen = true
	return view
}

func (m *liveTop) keys(hidden int) string {
	key := func(key, action string, on bool) styled {
		color := toneFaint
		if on {
			color = toneYellow
		}
		return " " + toneBold.of(key) + " " + color.of(action) + " "
	}
	v := &m.view
	line := key("q", "quit", false) + key("a", "application", v.app != "") + key("s", "since start", v.sinceStart) + key("e", "every row", !v.brief) + key("space", "freeze", m.frozen)
	if hidden > 0 {
		line += key("↓", fmt.Sprint(hidden, " more"), true)
	}
	return string(line)
}
