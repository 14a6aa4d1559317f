package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/orders"
)

// This file takes an Oversight from a command to the instances.

const (
	pathOversee = "/system/oversee"
	// Both take an Oversight. Central services return a list of Overseen, and a controller, which has only the second, one.
	functionQueues  = orders.Queues
	functionOversee = orders.Ask
)

func (o Oversight) function() string {
	switch o.Action {
	case ActionQueues:
		return functionQueues
	case ActionSnapshot:
		return functionSnapshot
	case ActionEntrance:
		return functionEntrance
	case ActionCaches:
		return functionCaches
	default:
		return functionOversee // paths can hold secrets, so listing requests is for administrators
	}
}

// Oversee implements System.
func (r Remote) Oversee(ctx context.Context, o Oversight) ([]Overseen, error) {
	return client.CallJSON[[]Overseen](ctx, r.Central, o.function(), o)
}

// Oversee implements System. For the directory's own instance it needs no central services.
func (c Client) Oversee(ctx context.Context, o Oversight) ([]Overseen, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	sockets, err := c.sockets(ctx)
	if err != nil {
		return nil, err
	}
	answers, err := ask[[]Overseen](ctx, c.Dir, sockets[0], pathOversee, o)
	if err != nil && len(sockets) > 1 {
		return ask[[]Overseen](ctx, c.Dir, instanceSocket, pathOversee, o)
	}
	return answers, err
}

// overseeFromHere answers for this instance, and has central services ask the others.
func (c *controller) overseeFromHere(ctx context.Context, o Oversight) (answers []Overseen, _ error) {
	var peers []protocol.Member
	c.reading(func() { peers = c.peers })
	if c.icm != nil && cmp.Or(o.Instance, c.instance) == c.instance {
		own, _ := c.oversee(ctx, o)
		if answers = append(answers, own); o.isOrder() && own.Found {
			_ = c.audit(o.Action, o.detail(), own.failure())
		}
		if o.Except = c.instance; o.Instance != "" || len(peers) == 0 && !o.changesHold() {
			return answers, nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, relayTimeout+2*time.Second)
	defer cancel()
	others, err := relay[[]Overseen](ctx, c, o.function(), o)
	if err == nil || answers == nil {
		return append(answers, others...), err
	}
	for _, peer := range peers {
		answers = append(answers, Overseen{Instance: peer.Name, Error: reasonOf(err).Error()})
	}
	return answers, nil
}

func (o Oversight) detail() string {
	if o.Hold != "" {
		return o.Target + " at " + string(o.Hold)
	}
	return o.Target
}

func (o Overseen) failure() error {
	if o.Error == "" {
		return nil
	}
	return errors.New(o.Instance + ": " + o.Error)
}

// Failures joins the errors among answers.
func Failures(answers []Overseen) (failure error) {
	for _, answer := range answers {
		failure = errors.Join(failure, answer.failure())
	}
	return failure
}

func (s switchboard) serveOversight() {
	s.services.Serve(functionOversee, protocol.MayAdminister, client.JSON(s.oversee))
	s.services.Serve(functionQueues, protocol.MayRead, client.JSON(func(ctx context.Context, o Oversight) ([]Overseen, error) {
		o.Action = ActionQueues
		return s.oversee(ctx, o)
	}))
}

func (s switchboard) oversee(ctx context.Context, o Oversight) (answers []Overseen, err error) {
	if o.isOrder() {
		defer func() {
			detail := strings.TrimSpace(strings.TrimPrefix(o.detail(), o.Target) + " on " + cmp.Or(o.Instance, "all instances"))
			s.services.Audit(ctx, string(o.Action), o.Target, detail, cmp.Or(err, Failures(answers)))
		}()
	}
	var names []string
	for _, m := range s.services.Members() {
		if m.Kind == protocol.KindInstance {
			names = append(names, m.Name)
		}
	}
	if o.Instance != "" && !slices.Contains(names, o.Instance) {
		return nil, errors.New(nearmatch.Unknown("instance", o.Instance, names) + "; weft instances lists them")
	}
	var down []Overseen
	if o.Instance == "" && o.changesHold() {
		for _, name := range s.known() {
			if name != o.Except && !slices.Contains(names, name) {
				down = append(down, Overseen{Instance: name, Down: true})
			}
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == o.Except || name != cmp.Or(o.Instance, name) })
	asking, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	answers = make([]Overseen, len(names))
	var all sync.WaitGroup
	for i, name := range names {
		all.Go(func() {
			var err error
			if answers[i], err = client.CallJSON[Overseen](asking, memberCalls{s.services, name}, functionOversee, o); err != nil {
				answers[i] = Overseen{Instance: name, Error: "it does not answer: " + err.Error()}
			}
		})
	}
	all.Wait()
	return append(answers, down...), nil
}
