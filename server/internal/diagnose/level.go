package diagnose

import (
	"fmt"
	"io"
	"log/slog"
	"os"
)

// EnvLevel holds the level that a process starts with.
const EnvLevel = "WEFT_LOG_LEVEL"

// Level is this process's.
var Level slog.LevelVar

// ParseLevel reads a level's name, in any case.
func ParseLevel(name string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(name)) != nil {
		return 0, fmt.Errorf("%.40q is not a log level; choose debug, info, warn or error", name)
	}
	return level, nil
}

// LevelInEnvironment returns INFO if there is none.
func LevelInEnvironment() (level slog.Level, err error) {
	if name := os.Getenv(EnvLevel); name != "" {
		if level, err = ParseLevel(name); err != nil {
			err = fmt.Errorf("$%s: %w", EnvLevel, err)
		}
	}
	return level, err
}

func init() {
	if level, _ := LevelInEnvironment(); level != slog.LevelInfo { // a controller refuses a wrong one
		SetLevel(level)
	}
}

// SetLevel sets Level, and that of slog's own default handler. With any other
// handler the second would instead be the level of all that package log prints.
func SetLevel(level slog.Level) {
	Level.Set(level)
	if fmt.Sprintf("%T", slog.Default().Handler()) == "*slog.defaultHandler" {
		slog.SetLogLoggerLevel(level)
	}
}

// NewLogger returns a logger for one of Weft's own processes.
func NewLogger(to io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{Level: &Level}))
}
