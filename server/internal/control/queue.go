package control

import "github.com/weft/weft/server/internal/schedule"

// The questions about queues whose slots own values.
const (
	// AskQueueSizes is a worker's, before Hello: nothing, to QueueSizes.
	AskQueueSizes = "queue_sizes"
	// AskResize is the controller's, when those have changed: QueueSizes, to Resized.
	AskResize = "queue_resize"
)

// QueueSizes are the configured parallel counts, by queue. Other queues have those of the code.
type QueueSizes map[string]int

// Resized replaces the Queues of a worker's Hello, also after a failure.
type Resized struct {
	Queues  []schedule.Declaration `json:"queues"`
	Failure string                 `json:"failure,omitzero"`
}
