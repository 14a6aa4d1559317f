package adminapi

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/server/internal/orders"
)

const defaultDrainTimeout = time.Minute

func (s *Server) routeSystem() {
	route(s, "GET /v1/cluster", current, http.StatusOK, listOf(s, "members", orders.Cluster))
	route(s, "GET /v1/instances", current, http.StatusOK, listOf(s, "instances", orders.Instances))
	route(s, "GET /v1/processes", current, http.StatusOK, listOf(s, "processes", orders.Processes))
	route(s, "GET /v1/connections", current, http.StatusOK, s.listConnections)
	route(s, "POST /v1/processes/restart", current, http.StatusOK, s.restartProcess)
	route(s, "POST /v1/instances/{name}/drain", current, http.StatusOK, s.drain)
	for _, action := range []string{"resume", "restart", "stop", "start"} {
		route(s, "POST /v1/instances/{name}/"+action, current, http.StatusOK, func(c call) (nothing, error) {
			if _, err := readBody[nothing](c); err != nil {
				return nothing{}, err
			}
			return invoke[nothing](s, c, orders.Command, orders.Order{Action: action, Instance: c.PathValue("name")})
		})
	}
}

type timeoutBody struct {
	Timeout *string `json:"timeout"`
}

func (s *Server) drain(c call) (nothing, error) {
	body, bodyErr := readBody[timeoutBody](c)
	timeout, err := parseDuration("timeout", body.Timeout, defaultDrainTimeout)
	if err := cmp.Or(bodyErr, err); err != nil {
		return nothing{}, err
	} else if timeout >= actionTimeout {
		return nothing{}, invalid("timeout is %v; choose less than %v", timeout, actionTimeout)
	}
	return invoke[nothing](s, c, orders.Command, orders.Order{Action: "drain", Instance: c.PathValue("name"), Timeout: timeout})
}

// restarted is 202 if it names no process, because the one that answers is being replaced.
type restarted struct {
	Names  []string `json:"restarted"`
	status int
}

func (r restarted) ServeHTTP(w http.ResponseWriter, _ *http.Request) { writeJSON(w, r.status, r) }

func (s *Server) restartProcess(c call) (restarted, error) {
	process, err := readBody[orders.Process](c)
	isCentral := process.Name == orders.CentralProcess
	if err != nil {
		return restarted{}, err
	} else if process.Name == "" || process.Instance == "" && !isCentral {
		return restarted{}, invalid(`give the "instance" and the "name" of a row of /v1/processes`)
	}
	names, err := invoke[[]string](s, c, orders.Restart, process)
	if isCentral && errors.Is(err, errStopping) {
		return restarted{[]string{}, http.StatusAccepted}, nil
	}
	return restarted{neverNull(names), http.StatusOK}, err
}

func (s *Server) listConnections(c call) (kernelwatch.Listing, error) {
	query, queryErr := readQuery(c, "instance", "limit")
	limit, err := parseLimit(query, kernelwatch.DefaultLimit, kernelwatch.MaxLimit)
	if err := cmp.Or(queryErr, err); err != nil {
		return kernelwatch.Listing{}, err
	}
	listing, err := invoke[kernelwatch.Listing](s, c, orders.Connections, kernelwatch.Query{Instance: query["instance"], Limit: limit})
	return kernelwatch.Listing{Connections: neverNull(listing.Connections), Parts: neverNull(listing.Parts)}, err
}
