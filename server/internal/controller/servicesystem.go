package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/servicegraph"
)

// The functions for applications' services. Central services pass them on to the controllers under the same names.
const (
	functionServices     = "weft.services"      // an application's name or "", to a list of ServiceStatus
	functionServiceOrder = "weft.service.order" // a ServiceOrder, to a ServiceOutcome
)

// ServiceStatus is a row of "weft services": one service in one worker. What does not answer has one row without a name.
type ServiceStatus struct {
	App      string `json:"app"`
	Instance string `json:"instance"`
	Worker   string `json:"worker"`
	PID      int    `json:"pid"`
	servicegraph.Status
}

// ServiceOrder stops or starts a service in the workers of an application.
type ServiceOrder struct {
	App      string `json:"app"`
	Instance string `json:"instance,omitzero"` // empty for all
	servicegraph.Order
}

func (o ServiceOrder) verb() string {
	if o.Stop {
		return "stop"
	}
	return "start"
}

// ServiceOutcome counts who has obeyed a ServiceOrder.
type ServiceOutcome struct {
	Instances int `json:"instances"`
	Workers   int `json:"workers"`
}

// Services lists those of an application, or with "" of all.
func (r Remote) Services(ctx context.Context, app string) ([]ServiceStatus, error) {
	return client.CallJSON[[]ServiceStatus](ctx, r.Central, functionServices, app)
}

// OrderService returns when the workers have obeyed.
func (r Remote) OrderService(ctx context.Context, order ServiceOrder) (ServiceOutcome, error) {
	return client.CallJSON[ServiceOutcome](ctx, r.Central, functionServiceOrder, order)
}

func unreachableServices(who string) servicegraph.Status {
	return servicegraph.Status{State: servicegraph.State(StateUnreachable), Reason: who + " does not answer", Needs: []string{}}
}

// names returns the instances, and the applications that they report.
func (s switchboard) names() (instances, apps []string) {
	for _, m := range s.services.Members() {
		if m.Kind == protocol.KindInstance {
			instances, apps = append(instances, m.Name), append(apps, m.Applications...)
		}
	}
	slices.Sort(apps)
	return instances, slices.Compact(apps)
}

func unknownApplication(name string, apps []string) error {
	return errors.New(nearmatch.Unknown("application", name, apps) + "; weft apps lists them, and where they run")
}

func (s switchboard) listServices(ctx context.Context, app string) ([]ServiceStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	instances, apps := s.names()
	rows := slices.Concat(eachAtOnce(instances, func(instance string) []ServiceStatus {
		rows, err := client.CallJSON[[]ServiceStatus](ctx, memberCalls{s.services, instance}, functionServices, app)
		if err != nil {
			return []ServiceStatus{{App: app, Instance: instance, Status: unreachableServices("the instance")}}
		}
		return rows
	})...)
	if app != "" && len(rows) == 0 && !slices.Contains(apps, app) {
		return nil, unknownApplication(app, apps)
	}
	return append([]ServiceStatus{}, rows...), nil
}

func (s switchboard) orderService(ctx context.Context, order ServiceOrder) (total ServiceOutcome, err error) {
	defer func() {
		s.services.Audit(ctx, "service "+order.verb(), order.App, order.Service+" on "+cmp.Or(order.Instance, "all instances"), err)
	}()
	instances, apps := s.names()
	if order.Instance != "" {
		if !slices.Contains(instances, order.Instance) {
			return total, errors.New(nearmatch.Unknown("instance", order.Instance, instances) + "; weft instances lists them")
		}
		instances = []string{order.Instance}
	}
	type answer struct {
		ServiceOutcome
		err error
	}
	for _, a := range eachAtOnce(instances, func(instance string) (a answer) {
		if a.ServiceOutcome, a.err = client.CallJSON[ServiceOutcome](ctx, memberCalls{s.services, instance}, functionServiceOrder, order); a.err != nil {
			a.err = fmt.Errorf("%s: %s", instance, reasonOf(a.err).Error())
		}
		return a
	}) {
		total.Instances, total.Workers, err = total.Instances+a.Instances, total.Workers+a.Workers, errors.Join(err, a.err)
	}
	switch {
	case err != nil && total.Instances > 0:
		err = fmt.Errorf("%w\nthe other instances have obeyed", err)
	case err == nil && total.Instances == 0 && slices.Contains(apps, order.App):
		err = fmt.Errorf("%s does not run on %s", order.App, order.Instance)
	case err == nil && total.Instances == 0:
		err = unknownApplication(order.App, apps)
	}
	return total, err
}
