package control

import "github.com/weft/weft/server/internal/schedule"

// The questions about queues whose slots own values.
const (
	// AskQueueSizes is a worker's, before Hello: nothing, to QueueSizes.
	AskQueueSizes = "queue_sizes"
	// AskResize is the controller's, when those have changed: Resize, to Resized.
	AskResize = "queue_resize"
)

// QueueSizes are the configured parallel counts, by queue. Other queues have those of the code.
type QueueSizes map[string]int

// Resize ends any with a lower Serial, so that a change can be undone while a slot's creation hangs.
type Resize struct {
	Serial int        `json:"serial"`
	Sizes  QueueSizes `json:"sizes"`
}

// Resized replaces the Queues of a worker's Hello, also after a failure.
type Resized struct {
	Queues  []schedule.Declaration `json:"queues"`
	Failure string                 `json:"failure,omitzero"`
}
