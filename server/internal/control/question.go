//go:build linux

package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
)

// ErrGone is the error of a question whose answer can no longer come.
var ErrGone = errors.New("the process has ended")

// Questions are those that one end of a channel has asked. The zero value is ready.
type Questions struct {
	mu    sync.Mutex
	last  int
	open  map[int]chan Message
	ended bool
}

// Put asks a question and waits for its answer. The caller owns the files.
func Put[Out, In any](ctx context.Context, q *Questions, channel *Channel, question string, in In) (out Out, files []int, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, nil, err
	}
	serial, answered := q.add()
	defer q.remove(serial, answered)
	go func() { // a paused receiver must not hold the caller beyond ctx
		if err := channel.Send(Message{Kind: Ask, Serial: serial, Question: question, Settings: body}); err != nil {
			q.Answered(Message{Serial: serial, Reason: "cannot ask: " + err.Error()})
		}
	}()
	select {
	case <-ctx.Done():
		return out, nil, ctx.Err()
	case answer, came := <-answered:
		switch {
		case !came:
			return out, nil, ErrGone
		case answer.Reason != "":
			err = errors.New(answer.Reason)
		default:
			if err = json.Unmarshal(answer.Settings, &out); err == nil {
				return out, answer.Files, nil
			}
		}
		CloseFiles(answer.Files)
		return out, nil, err
	}
}

func (q *Questions) add() (serial int, answered chan Message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open == nil {
		q.open = map[int]chan Message{}
	}
	q.last, answered = q.last+1, make(chan Message, 1)
	if q.ended {
		close(answered)
	} else {
		q.open[q.last] = answered
	}
	return q.last, answered
}

func (q *Questions) remove(serial int, answered chan Message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.open, serial)
	if len(answered) > 0 {
		CloseFiles((<-answered).Files)
	}
}

// Answered takes an Answer that has been received, and its files.
func (q *Questions) Answered(answer Message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if answered, waiting := q.open[answer.Serial]; waiting {
		delete(q.open, answer.Serial)
		answered <- answer
	} else {
		CloseFiles(answer.Files)
	}
}

// End fails the open questions, and all later ones, with ErrGone.
func (q *Questions) End() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, answered := range q.open {
		close(answered)
	}
	q.open, q.ended = nil, true
}

// Answerer answers one question. Sending the answer closes its files.
type Answerer func(in json.RawMessage) (out json.RawMessage, files []int, err error)

// JSON makes an Answerer of a function.
func JSON[In, Out any](answer func(In) (Out, error)) Answerer {
	return JSONWithFiles(func(in In) (Out, []int, error) {
		out, err := answer(in)
		return out, nil, err
	})
}

// JSONWithFiles is JSON for an answer that brings descriptors.
func JSONWithFiles[In, Out any](answer func(In) (Out, []int, error)) Answerer {
	return func(body json.RawMessage) (json.RawMessage, []int, error) {
		var in In
		if err := json.Unmarshal(body, &in); err != nil {
			return nil, nil, err
		}
		out, files, err := answer(in)
		if err == nil {
			body, err = json.Marshal(out)
		}
		return body, files, err
	}
}

// Reply returns the Answer to an Ask. A nil Answerer does not know the question.
func (answerer Answerer) Reply(ask Message) Message {
	reply := Message{Kind: Answer, Serial: ask.Serial}
	err := fmt.Errorf("%q is not understood; upgrade the weft binary and the application's module alike", ask.Question)
	if answerer != nil {
		reply.Settings, reply.Files, err = answerer(ask.Settings)
	}
	if err != nil {
		reply.Settings, reply.Reason = nil, err.Error()
	}
	return reply
}
