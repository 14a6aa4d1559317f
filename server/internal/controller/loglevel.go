package controller

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"strings"
	"sync"

	"github.com/weft/weft/server/internal/diagnose"
	"github.com/weft/weft/server/internal/loghistory"
)

// LevelStatus is a row of "weft log-level".
type LevelStatus struct {
	Instance string `json:"instance"`
	Process  string `json:"process"`
	PID      int    `json:"pid"`
	// Level is empty for a process that has a Problem with saying it.
	Level   string `json:"level"`
	Problem string `json:"problem,omitzero"`
}

// chosenLevels are what operators have set, by Observation.Process. They last as long as the controller.
type chosenLevels map[string]slog.Level

func (l chosenLevels) choose(name string, level slog.Level) {
	maps.DeleteFunc(l, func(narrower string, _ slog.Level) bool { return loghistory.Selects(name, narrower) })
	l[name] = level
}

func (l chosenLevels) of(process string) *slog.Level {
	app, _, _ := strings.Cut(process, "/")
	for _, name := range [...]string{process, app, ""} {
		if level, chosen := l[name]; chosen {
			return &level
		}
	}
	return nil
}

// withLevel gives a new process the level that was chosen for its name.
func (c *controller) withLevel(env []string, u *unit) []string {
	if level := c.chosenLevels.of(u.name); level != nil {
		return setEnv(env, diagnose.EnvLevel, level.String())
	}
	return env
}

// remindOfLevel is for a level that was chosen while a process started, and could not be told.
func (c *controller) remindOfLevel(p *child) {
	if c.chosenLevels.of(p.unit.name) != nil && p.channel != nil {
		go func() { _, _ = c.logLevels(context.Background(), p.unit.name, "") }() // nobody waits for the rows
	}
}

// logLevels chooses a level unless that is empty, brings the processes into line, and returns what they say.
func (c *controller) logLevels(ctx context.Context, name, levelName string) ([]LevelStatus, error) {
	c.levelling.Lock()
	defer c.levelling.Unlock()
	if levelName != "" {
		level, err := diagnose.ParseLevel(levelName)
		if err != nil {
			return nil, err
		}
		for _, row := range c.status() { // only names in use are kept
			if loghistory.Selects(name, row.Name) {
				c.reading(func() { c.chosenLevels.choose(name, level) })
				break
			}
		}
	}
	var rows []LevelStatus
	var asking sync.WaitGroup
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	c.reading(func() {
		if level := c.chosenLevels.of(string(RoleController)); level != nil {
			diagnose.Level.Set(*level)
		}
		rows = make([]LevelStatus, 0, 1+len(c.children)) // so that no row moves while it is filled in
		if loghistory.Selects(name, string(RoleController)) {
			rows = append(rows, LevelStatus{Instance: c.instance, Process: string(RoleController), PID: os.Getpid(), Level: levelText(diagnose.Level.Level())})
		}
		for _, p := range c.children {
			if p.exited || p.channel == nil || !loghistory.Selects(name, p.unit.name) {
				continue
			}
			rows = append(rows, LevelStatus{Instance: c.instance, Process: p.unit.name, PID: p.process.Pid})
			row, chosen := &rows[len(rows)-1], c.chosenLevels.of(p.unit.name)
			asking.Go(func() {
				if level, err := askChild[slog.Level](ctx, c, p, diagnose.QuestionLevel, chosen); err != nil {
					row.Problem = err.Error()
				} else {
					row.Level = levelText(level)
				}
			})
		}
	})
	asking.Wait()
	return rows, nil
}

func levelText(level slog.Level) string { return strings.ToLower(level.String()) }
