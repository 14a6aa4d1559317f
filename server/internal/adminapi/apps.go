package adminapi

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"

	"github.com/weft/weft/server/internal/catalog"
)

func (s *Server) routeApps() {
	route(s, "GET /v1/apps", current, http.StatusOK, listOf(s, "apps", catalog.ListApps))
	route(s, "GET /v1/apps/{app}/releases", current, http.StatusOK, s.listReleases)
	route(s, "GET /v1/rollouts/{id}", current, http.StatusOK, s.followRollout)
	for _, kind := range []catalog.Kind{catalog.Rollback, catalog.Promote, catalog.Stop, catalog.Start} {
		route(s, "POST /v1/apps/{app}/"+string(kind), current, http.StatusAccepted, func(c call) (rollout, error) { return s.beginRollout(c, kind) })
	}
}

func (s *Server) listReleases(c call) (map[string]rows, error) {
	if _, err := readBody[nothing](c); err != nil {
		return nil, err
	}
	releases, err := invoke[rows](s, c, catalog.ListReleases, c.PathValue("app"))
	return map[string]rows{"releases": neverNull(releases)}, err
}

type rollout struct {
	ID string `json:"id"`
	catalog.Progress
}

func newRollout(id string, progress catalog.Progress) rollout {
	progress.Events = neverNull(progress.Events)
	return rollout{id, progress}
}

func (s *Server) beginRollout(c call, kind catalog.Kind) (rollout, error) {
	body, bodyErr := readBody[struct {
		timeoutBody
		To *int `json:"to"`
	}](c)
	timeout, err := parseDuration("timeout", body.Timeout, 0)
	if err := cmp.Or(bodyErr, err); err != nil {
		return rollout{}, err
	}
	request := catalog.Request{ID: rand.Text(), Kind: kind, App: c.PathValue("app"), Timeout: timeout}
	if body.To != nil {
		if request.To = *body.To; kind != catalog.Rollback || request.To < 1 {
			return rollout{}, invalid(`"to" is for a rollback, and is the number of a release, from 1`)
		}
	}
	if c.key != "" {
		digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %s %q %d", c.grant.Name, c.key, kind, request.App, request.To))
		request.ID = fmt.Sprintf("K%X", digest[:16])
	}
	reception, err := invoke[catalog.Reception](s, c, catalog.Begin, request)
	if err != nil {
		return rollout{}, err
	} else if reception.Progress == nil {
		return rollout{}, busyError(reception.WaitFor)
	}
	c.reply.Header().Set("Location", "/v1/rollouts/"+request.ID)
	return newRollout(request.ID, *reception.Progress), nil
}

func (s *Server) followRollout(c call) (rollout, error) {
	query, err := readQuery(c, "events")
	if err != nil {
		return rollout{}, err
	}
	seen := -1
	if text, given := query["events"]; given {
		if seen, err = strconv.Atoi(text); err != nil || seen < 0 {
			return rollout{}, invalid(`the parameter "events": give it the number of events that you have`)
		}
	}
	cursor := catalog.Cursor{ID: c.PathValue("id"), Events: -1}
	progress, err := invoke[catalog.Progress](s, c, catalog.Follow, cursor)
	if err == nil && !progress.Ended && len(progress.Events) <= seen {
		cursor.Events, cursor.Stalled = seen, progress.Stalled != ""
		progress, err = invoke[catalog.Progress](s, c, catalog.Follow, cursor)
	}
	return newRollout(cursor.ID, progress), err
}
