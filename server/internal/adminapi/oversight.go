package adminapi

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/orders"
)

// This file has the routes that go to every instance: queues, caches and slow requests.

const defaultSlowRows = 100

func (s *Server) routeOversight() {
	route(s, "GET /v1/queues", current, http.StatusOK, s.listQueues)
	route(s, "GET /v1/caches", current, http.StatusOK, s.listCaches)
	route(s, "GET /v1/slow", current, http.StatusOK, s.listSlow)
	route(s, "POST /v1/queues/{name}/hold", current, http.StatusOK, s.holdQueue)
	route(s, "POST /v1/queues/{name}/release", current, http.StatusOK, s.releaseQueue)
	route(s, "POST /v1/queues/{name}/resize", current, http.StatusOK, s.resizeQueue)
	route(s, "POST /v1/caches/clear", current, http.StatusOK, s.clearCaches)
}

// instanceFailure is an instance that did not answer.
type instanceFailure struct {
	Instance string `json:"instance"`
	Error    string `json:"error"`
}

// overseen is the part of a controller.Overseen that the routes pass on.
type overseen struct {
	instanceFailure
	Queues   rows           `json:"queues"`
	Caches   rows           `json:"caches"`
	Slow     []latency.Slow `json:"slow"`
	Snapshot *snapshot      `json:"snapshot"`
}

// The bodies of answers.
type (
	partial struct {
		Failures []instanceFailure `json:"failures"`
	}
	queueList struct {
		Queues rows `json:"queues"`
		partial
	}
	cacheList struct {
		Caches rows `json:"caches"`
		partial
	}
	slowList struct {
		Requests []latency.Slow `json:"requests"`
		partial
	}
	resized struct {
		Results []string `json:"results"`
	}
)

// merge joins the answers of the instances.
func merge(answers []overseen) (all overseen, _ partial) {
	failures := []instanceFailure{}
	for _, answer := range answers {
		all.Queues, all.Caches, all.Slow = append(all.Queues, answer.Queues...), append(all.Caches, answer.Caches...), append(all.Slow, answer.Slow...)
		if answer.Error != "" {
			failures = append(failures, answer.instanceFailure)
		}
	}
	return all, partial{failures}
}

func (s *Server) askInstances(c call, function string) (overseen, partial, error) {
	query, err := readQuery(c, "instance")
	if err != nil {
		return overseen{}, partial{}, err
	}
	answers, err := invoke[[]overseen](s, c, function, orders.Order{Instance: query["instance"]})
	all, missing := merge(answers)
	return all, missing, err
}

func (s *Server) listQueues(c call) (queueList, error) {
	all, missing, err := s.askInstances(c, orders.Queues)
	return queueList{neverNull(all.Queues), missing}, err
}

func (s *Server) listCaches(c call) (cacheList, error) {
	all, missing, err := s.askInstances(c, orders.Caches)
	return cacheList{neverNull(all.Caches), missing}, err
}

func (s *Server) listSlow(c call) (slowList, error) {
	query, queryErr := readQuery(c, "instance", "app", "since", "limit")
	since, sinceErr := parseTime(query, "since")
	limit, err := parseLimit(query, defaultSlowRows, latency.MaxSlowListed)
	if err := cmp.Or(queryErr, sinceErr, err); err != nil {
		return slowList{}, err
	}
	filter := latency.SlowFilter{App: query["app"], Since: since, Limit: limit}
	answers, err := invoke[[]overseen](s, c, orders.Ask, struct {
		orders.Order
		Slow latency.SlowFilter `json:"slow"`
	}{orders.Order{Action: orders.Slow, Instance: query["instance"]}, filter})
	all, missing := merge(answers)
	return slowList{neverNull(filter.Slowest(all.Slow)), missing}, err
}

type instanceBody struct {
	Instance string `json:"instance"`
}

func (s *Server) holdQueue(c call) (orders.Outcome, error) {
	body, err := readBody[struct {
		instanceBody
		At admission.Hold `json:"at"`
	}](c)
	if err != nil {
		return orders.Outcome{}, err
	} else if body.At == admission.NotHeld || body.At.Check() != nil {
		return orders.Outcome{}, invalid(`say where to hold the queue: "at" is entrance, exit or both`)
	}
	return invoke[orders.Outcome](s, c, orders.Oversee, orders.Order{Action: orders.Hold, Instance: body.Instance, Target: c.PathValue("name"), Hold: string(body.At)})
}

func (s *Server) releaseQueue(c call) (orders.Outcome, error) {
	body, err := readBody[instanceBody](c)
	if err != nil {
		return orders.Outcome{}, err
	}
	return invoke[orders.Outcome](s, c, orders.Oversee, orders.Order{Action: orders.Release, Instance: body.Instance, Target: c.PathValue("name")})
}

func (s *Server) resizeQueue(c call) (resized, error) {
	body, err := readBody[struct {
		instanceBody
		App      string  `json:"app"`
		Parallel *int    `json:"parallel"`
		Length   *int    `json:"length"`
		Wait     *string `json:"wait"`
	}](c)
	_, waitErr := parseDuration("wait", body.Wait, 0)
	if err := cmp.Or(err, waitErr); err != nil {
		return resized{}, err
	}
	values := map[string]string{}
	for key, number := range map[string]*int{"parallel": body.Parallel, "length": body.Length} {
		if number != nil {
			values[key] = strconv.Itoa(*number)
		}
	}
	if body.Wait != nil {
		values["wait"] = *body.Wait
	} else if len(values) == 0 {
		return resized{}, invalid(`say what to change: "parallel", "length" or "wait"`)
	}
	results, err := invoke[[]string](s, c, orders.Resize, orders.QueueSize{Queue: c.PathValue("name"), App: body.App, Instance: body.Instance, Values: values})
	return resized{results}, err
}

func (s *Server) clearCaches(c call) (orders.Outcome, error) {
	body, err := readBody[struct {
		instanceBody
		App  string `json:"app"`
		Name string `json:"name"`
	}](c)
	if err != nil {
		return orders.Outcome{}, err
	} else if body.App == "" {
		return orders.Outcome{}, invalid(`name the "app" whose caches are to be cleared`)
	}
	target := strings.TrimSuffix(body.App+"/"+body.Name, "/")
	return invoke[orders.Outcome](s, c, orders.Oversee, orders.Order{Action: orders.ClearCaches, Instance: body.Instance, Target: target})
}
