package app

import (
	"net/http"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/diagnose"
	"github.com/weft/weft/server/internal/worker"
)

// answerOperators readies a worker for scrapes, "weft debug" and "weft log-level".
func answerOperators(served http.Handler) {
	for question, answerer := range diagnose.Answerers() {
		worker.Answer(question, answerer)
	}
	if handler := metricsOf(served); handler != nil {
		worker.Answer(diagnose.QuestionMetrics, control.JSON(func(struct{}) ([]byte, error) { return scrape(handler) }))
	}
}
