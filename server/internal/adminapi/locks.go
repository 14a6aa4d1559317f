package adminapi

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
)

// maxWait keeps a forgotten request from holding a connection for good.
const maxWait = 24 * time.Hour

func (s *Server) routeLocks() {
	route(s, "POST /v1/owners", needs(protocol.MayLock), http.StatusCreated, s.openOwner)
	route(s, "DELETE /v1/owners/{id}", s.mayUseOwner, http.StatusOK, s.endOwner)
	route(s, "POST /v1/owners/{id}/renew", s.mayUseOwner, http.StatusOK, s.renew)
	route(s, "POST /v1/owners/{id}/lock", s.mayUseOwner, http.StatusOK, s.lock)
	route(s, "POST /v1/owners/{id}/unlock", s.mayUseOwner, http.StatusOK, s.unlock)
	route(s, "POST /v1/owners/{id}/rollback", s.mayUseOwner, http.StatusOK, s.rollback)
	route(s, "POST /v1/owners/{id}/handover", s.mayHandOver, http.StatusCreated, s.handOver)
	route(s, "GET /v1/locks", needs(central.ScopesToList...), http.StatusOK, listing(s.services.List))
	route(s, "GET /v1/locks/search", needs(central.ScopesToList...), http.StatusOK, s.searchLocks)
	route(s, "POST /v1/locks/remove", needs(protocol.MayAdminister), http.StatusOK, s.removeLocks)
	route(s, "GET /v1/waiters", needs(central.ScopesToList...), http.StatusOK, listing(s.services.Waiters))
	route(s, "GET /v1/stats", needs(central.ScopesForStats...), http.StatusOK, func(call) (Stats, error) { return NewStats(s.services.Stats()), nil })
}

// mayUseOwner lets a retired secret carry on with the owners that its token has.
func (s *Server) mayUseOwner(c call) error {
	if c.grant.Retired && !s.owner(c).OpenedWith(c.grant.Name) {
		return c.grant.RequireCurrent()
	}
	return cmp.Or(c.grant.Require(protocol.MayLock), s.owner(c).MayUse(c.grant))
}

func (s *Server) mayHandOver(c call) error { return cmp.Or(c.grant.RequireCurrent(), s.mayUseOwner(c)) }

// The bodies of answers.
type (
	nothing struct{}
	opened  struct {
		Owner string `json:"owner"`
		TTL   string `json:"ttl"`
	}
	handedOver struct {
		opened
		granted
	}
	renewed struct {
		TTL  string `json:"ttl"`
		Lost []loss `json:"lost,omitempty"`
	}
	loss struct {
		Serial uint64    `json:"serial"`
		Name   string    `json:"name"`
		Key    []*string `json:"key"`
		Mode   string    `json:"mode"`
		Token  uint64    `json:"token,string"`
	}
	granted struct {
		Token uint64 `json:"token,string"`
	}
	released struct {
		Released uint64 `json:"released"`
	}
)

func (s *Server) owner(c call) central.Owner { return s.services.Owner(c.PathValue("id"), c.key) }

func (s *Server) openOwner(c call) (opened, error) {
	body, bodyErr := readBody[struct {
		TTL   *string `json:"ttl"`
		Label string  `json:"label"`
		Host  string  `json:"host"`
		PID   uint32  `json:"pid"`
	}](c)
	ttl, err := parseDuration("ttl", body.TTL, protocol.DefaultTTL)
	if err := cmp.Or(bodyErr, err, protocol.CheckLabels(body.Label, body.Host)); err != nil {
		return opened{}, err
	}
	peer, _, _ := net.SplitHostPort(c.RemoteAddr) // always host:port on TCP
	id, err := s.services.OpenOwner(ttl, protocol.Identity{Label: body.Label, Host: cmp.Or(body.Host, peer), PID: body.PID}, c.grant.Name, c.key)
	return opened{id, ttl.String()}, err
}

func (s *Server) endOwner(c call) (nothing, error) {
	if _, err := readBody[nothing](c); err != nil {
		return nothing{}, err
	}
	return nothing{}, s.owner(c).End()
}

func (s *Server) renew(c call) (renewed, error) {
	if _, err := readBody[nothing](c); err != nil {
		return renewed{}, err
	}
	ttl, events, err := s.owner(c).Renew()
	answer := renewed{TTL: ttl.String()}
	for _, e := range events {
		answer.Lost = append(answer.Lost, loss{e.Serial, e.Key.Name(), append([]*string{}, e.Key.Fields()...), e.Mode.String(), e.Token})
	}
	return answer, err
}

func (s *Server) lock(c call) (granted, error) {
	body, bodyErr := readBody[struct {
		Locks []lock  `json:"locks"`
		Wait  *string `json:"wait"`
	}](c)
	locks, locksErr := parseLocks(body.Locks)
	wait, err := parseDuration("wait", body.Wait, 0)
	if err := cmp.Or(bodyErr, locksErr, err, s.services.MayTake(c.grant, locks)); err != nil {
		return granted{}, err
	}
	if wait > maxWait {
		return granted{}, invalid("wait is %v; choose at most %v", wait, maxWait)
	}
	ctx := c.Context()
	if wait > 0 {
		var stop func()
		ctx, stop = s.services.While(ctx, c.grant)
		defer stop()
		_ = http.NewResponseController(c.reply).SetWriteDeadline(time.Now().Add(wait + transferTimeout)) // fails only when the client has left
	}
	token, err := s.owner(c).Lock(ctx, locks, wait)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	return granted{token}, err
}

func (s *Server) unlock(c call) (released, error) {
	body, err := readBody[struct {
		Locks []lock `json:"locks"`
		All   bool   `json:"all"`
	}](c)
	switch {
	case err != nil:
		return released{}, err
	case body.All == (len(body.Locks) > 0):
		return released{}, invalid(`give either "locks" or "all": true`)
	case body.All:
		count, err := s.owner(c).UnlockAll()
		return released{count}, err
	}
	locks, err := parseLocks(body.Locks)
	if err != nil {
		return released{}, err
	}
	count, err := s.owner(c).Unlock(locks)
	return released{count}, err
}

func (s *Server) rollback(c call) (released, error) {
	if _, err := readBody[nothing](c); err != nil {
		return released{}, err
	}
	count, err := s.owner(c).Rollback()
	return released{count}, err
}

func (s *Server) handOver(c call) (handedOver, error) {
	body, bodyErr := readBody[struct {
		TTL *string `json:"ttl"`
	}](c)
	ttl, err := parseDuration("ttl", body.TTL, protocol.DefaultTTL)
	if err := cmp.Or(bodyErr, err); err != nil {
		return handedOver{}, err
	}
	id, token, err := s.owner(c).HandOver(ttl)
	return handedOver{opened{id, ttl.String()}, granted{token}}, err
}
