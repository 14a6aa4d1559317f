package server

import (
	"maps"
	"slices"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/controller"
	"github.com/weft/weft/server/internal/icm"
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

// QueueSettings makes settings to store from the values of some keys of a queue. An empty instance is all.
func QueueSettings(app, instance, queue string, values map[string]string) (settings []config.Setting, _ error) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		setting, err := config.NewSetting(config.Scope{App: app, Instance: instance}, config.JoinKey("app", "queues", queue, key), values[key])
		if err != nil {
			return nil, err
		}
		settings = append(settings, setting)
	}
	return settings, nil
}
