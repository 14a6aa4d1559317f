package controller

import (
	"context"
	"errors"
	"slices"

	"github.com/weft/weft/server/internal/control"
)

// errNotAnswered says that a worker has no answer to a question, or has not said Hello yet.
var errNotAnswered = errors.New("the worker does not answer that")

// conversation is the questions between the controller and one worker.
type conversation struct {
	asked control.Questions

	// The controller's mutex guards the rest.
	answers     []string // from its Hello
	hasServices bool
	preparing   bool
}

// answerer returns what answers a worker's question, or nil. It runs without the mutex, and
// the worker's later messages wait for it, so it must not wait for that worker.
func (c *controller) answerer(p *child, question string) control.Answerer {
	return map[string]control.Answerer{
		control.AskListener: control.JSONWithFiles(func(asked control.ListenerRequest) (none struct{}, files []int, err error) {
			files, err = c.lendPort(p, asked)
			return none, files, err
		}),
		control.AskHeldServices: control.JSON(func(struct{}) ([]string, error) { return c.enrolServices(p), nil }),

		control.AskDaemonDuty: c.daemonDuty(p),
		control.AskQueueSizes: c.firstQueueSizes(p),
		control.AskFarewell:   c.daemonFarewell(p),
		control.AskRecycle:    c.daemonRecycling(p),
	}[question]
}

// converse reports whether a child's message was all for the conversation.
func (c *controller) converse(p *child, message control.Message) bool {
	switch message.Kind {
	case control.Ask:
		if slow := c.cacheAnswerer(p, message.Question); slow != nil {
			go func() { _ = p.channel.Send(slow.Reply(message)) }() // fails only if it has ended
			break
		}
		_ = p.channel.Send(c.answerer(p, message.Question).Reply(message)) // fails only if it has ended
	case control.Answer:
		message.Files = nil // closed already
		p.asked.Answered(message)
	case control.Preparing:
		c.locked(func() { p.preparing = true })
	case control.Hello:
		c.locked(func() { p.answers = message.Answers })
		return false
	default:
		return false
	}
	return true
}

// askWorker asks what the worker answers with worker.Answer. Call it without the mutex.
func askWorker[Out, In any](ctx context.Context, c *controller, p *child, question string, in In) (out Out, err error) {
	var known bool
	if c.reading(func() { known = slices.Contains(p.answers, question) }); !known {
		return out, errNotAnswered
	}
	out, _, err = control.Put[Out](ctx, &p.asked, p.channel, question, in)
	return out, err
}
