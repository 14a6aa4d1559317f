package diagnose

import (
	"log/slog"

	"github.com/weft/weft/server/internal/control"
)

// What a controller asks its children.
const (
	QuestionProfile = "profile"   // a Request, to bytes
	QuestionLevel   = "log_level" // a new slog.Level or null, to the present one
	QuestionMetrics = "metrics"   // nothing, to Prometheus text; only workers answer it
)

// Answerers returns those that all children have.
func Answerers() map[string]control.Answerer {
	return map[string]control.Answerer{
		QuestionProfile: control.JSON(Profile),
		QuestionLevel: control.JSON(func(level *slog.Level) (slog.Level, error) {
			if level != nil {
				SetLevel(*level)
			}
			return Level.Level(), nil
		}),
	}
}
