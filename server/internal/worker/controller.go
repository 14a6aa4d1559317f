//go:build linux

package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/server/internal/control"
)

// line is the conversation with the controller. It begins with the first question or with Hello.
type line struct {
	channel *control.Channel
	asked   control.Questions
	// worker gets all but questions and answers. It is set before Hello.
	worker atomic.Pointer[worker]
}

var controller = sync.OnceValues(func() (*line, error) {
	channel, err := control.Open(control.ChannelFD)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the controller: %w", err)
	}
	l := &line{channel: channel}
	go l.receive()
	return l, nil
})

var answerers struct {
	sync.Mutex
	byQuestion map[string]control.Answerer
}

// Ask puts a question to the controller, before Hello or after. The caller owns the files.
func Ask[Out, In any](ctx context.Context, question string, in In) (out Out, files []int, err error) {
	l, err := controller()
	if err != nil {
		return out, nil, err
	}
	return control.Put[Out](ctx, &l.asked, l.channel, question, in)
}

// Answer says how to answer a question of the controller, each in a goroutine of its own. Call it before Hello.
func Answer(question string, answerer control.Answerer) {
	answerers.Lock()
	defer answerers.Unlock()
	if answerers.byQuestion == nil {
		answerers.byQuestion = map[string]control.Answerer{}
	}
	answerers.byQuestion[question] = answerer
}

func answeredQuestions() []string {
	answerers.Lock()
	defer answerers.Unlock()
	return slices.Sorted(maps.Keys(answerers.byQuestion))
}

func (l *line) answer(ask control.Message) {
	answerers.Lock()
	answerer := answerers.byQuestion[ask.Question]
	answerers.Unlock()
	_ = l.channel.Send(answerer.Reply(ask)) // receive notices a controller that is gone
}

func (l *line) receive() {
	for {
		message, err := l.channel.Receive()
		switch w := l.worker.Load(); {
		case errors.Is(err, io.EOF):
			os.Exit(1) // the controller is gone, and the lifeline is about to kill us anyway
		case message.Kind == control.Answer:
			if err != nil {
				message.Reason = err.Error()
			}
			l.asked.Answered(message)
		case err != nil:
			Die(fmt.Errorf("cannot attach to the ICM: %w", err))
		case message.Kind == control.Ask:
			go l.answer(message)
		case w != nil:
			w.obey(message)
		default:
			control.CloseFiles(message.Files)
		}
	}
}

// Die is for a worker that can no longer serve. The controller shows the reason and replaces it.
func Die(reason error) {
	fmt.Fprintln(os.Stderr, "weft:", reason)
	os.Exit(1)
}
