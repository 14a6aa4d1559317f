package server

import (
	"context"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/controller"
	"github.com/weft/weft/server/internal/icm"
	"github.com/weft/weft/server/internal/orders"
)

type (
	// Oversight is a question or order about queues and the requests in them.
	Oversight = controller.Oversight
	// Overseen is one instance's answer to it.
	Overseen = controller.Overseen
	// QueueStatus is a row of "weft queues".
	QueueStatus = controller.QueueStatus
	// QueueEvent is a message on QueueTopic.
	QueueEvent = controller.QueueEvent
	// RequestStatus is a row of "weft requests".
	RequestStatus = controller.RequestStatus
	// QueueSize changes the limits of a queue.
	QueueSize = orders.QueueSize
	// Hold is where a queue is stopped.
	Hold = admission.Hold
)

// The actions of an Oversight.
const (
	ActionQueues   = controller.ActionQueues
	ActionRequests = controller.ActionRequests
	ActionCancel   = controller.ActionCancel
	ActionHold     = controller.ActionHold
	ActionRelease  = controller.ActionRelease
)

const (
	// QueueTopic is where the events of queues are published.
	QueueTopic = controller.QueueTopic
	// MaxListedRequests is the most that one instance lists.
	MaxListedRequests = icm.MaxListed
)

// Failures joins the errors among answers.
func Failures(answers []Overseen) error { return controller.Failures(answers) }

// Order gives an order about a queue or caches. Its outcome names those that have obeyed, also if others have failed.
func Order(ctx context.Context, oversee controller.Overseer, o Oversight) (orders.Outcome, error) {
	return controller.Order(ctx, oversee, o)
}

// ResizeQueue stores a queue's limits for each application that has it, and passes on the result of each rollout.
func ResizeQueue(ctx context.Context, oversee controller.Overseer, deployer Deployer, size QueueSize, done func(result string)) error {
	return controller.ResizeQueue(ctx, oversee, deployer, size, done)
}

// UnknownQueue is the error for a queue that no instance has.
func UnknownQueue(name string, known []string) error { return controller.Unknown("queue", name, known) }
