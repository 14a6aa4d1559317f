package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/orders"
)

// The functions of central services for instances. Controllers serve the first two under the same names.
const (
	functionProcesses = orders.Processes        // nothing, to a list of Status
	functionCommand   = orders.Command          // a Command, to nothing
	functionInstances = orders.Instances        // nothing, to a list of InstanceStatus
	functionSucceed   = "weft.instance.succeed" // a succession, to whether the name will be free
)

// listingTimeout is how long a listing waits for the instances, which it asks all at once.
const listingTimeout = 2 * time.Second

// InstanceStatus is a row of "weft instances".
type InstanceStatus struct {
	Name            string         `json:"name"`
	State           State          `json:"state"`
	Drained         bool           `json:"drained"`
	Load            uint32         `json:"load"`
	Applications    []string       `json:"applications"`
	Functions       []string       `json:"functions"`
	Workers         []WorkerStatus `json:"workers"`
	Host            string         `json:"host"`
	HTTPAddress     string         `json:"http_address"`
	FunctionAddress string         `json:"function_address"`
	Since           time.Time      `json:"since"`
}

// WorkerStatus is a worker as the message server knows it.
type WorkerStatus struct {
	Name         string   `json:"name"` // as a member
	PID          int      `json:"pid"`
	State        State    `json:"state"`
	Load         uint32   `json:"load"`
	Applications []string `json:"applications"`
}

// succession is how a controller asks for the name that its dead predecessor holds.
type succession struct {
	Instance  string `json:"instance"`
	Directory string `json:"directory"` // saved.id
}

// switchboard is the part of central services through which commands reach controllers.
type switchboard struct {
	services *central.Server
	dir      string
	known    func() []string // instances that have been members lately
}

// ServeCommands has the central services in a state directory serve the functions for instances.
func ServeCommands(services *central.Server, dir string, known func() []string) {
	s := switchboard{services, dir, known}
	services.Serve(functionInstances, protocol.MayRead, client.JSON(s.instances))
	services.Serve(functionProcesses, protocol.MayRead, client.JSON(s.processes))
	services.Serve(functionCommand, protocol.MayAdminister, client.JSON(s.command))
	s.serveOversight()
	s.serveObservations()
	services.Serve(functionConnections, protocol.MayRead, client.JSON(s.connections))
	s.serveCaches()
	s.serveOrders()
	s.serveSnapshots()
	s.serveEntrances()
	services.Serve(functionServices, protocol.MayRead, client.JSON(s.listServices))
	services.Serve(functionServiceOrder, protocol.MayAdminister, client.JSON(s.orderService))
	services.Serve(functionSucceed, protocol.MayJoin, client.JSON(s.succeed))
}

func (s switchboard) instances(context.Context, struct{}) ([]InstanceStatus, error) {
	members, workers := s.services.Members(), map[string][]WorkerStatus{}
	for _, m := range members {
		if m.Kind == protocol.KindWorker {
			workers[m.Instance] = append(workers[m.Instance], WorkerStatus{m.Name, int(m.PID), State(m.State), m.Load, m.Applications})
		}
	}
	rows := []InstanceStatus{}
	for _, m := range members {
		if m.Kind == protocol.KindInstance {
			rows = append(rows, InstanceStatus{
				Name: m.Name, State: State(m.State), Drained: m.Drained, Load: m.Load,
				Applications: append([]string{}, m.Applications...), Functions: append([]string{}, m.Functions...),
				Workers: append([]WorkerStatus{}, workers[m.Name]...),
				Host:    m.Host, HTTPAddress: m.HTTPAddress, FunctionAddress: m.FunctionAddress, Since: m.Since,
			})
		}
	}
	return rows, nil
}

func (s switchboard) processes(ctx context.Context, _ struct{}) ([]Status, error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	members := slices.DeleteFunc(s.services.Members(), func(m protocol.Member) bool { return m.Kind != protocol.KindInstance })
	rows := make([][]Status, 1+len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		asking.Go(func() {
			var err error
			if rows[1+i], err = client.CallJSON[[]Status](ctx, memberCalls{s.services, m.Name}, functionProcesses, struct{}{}); err != nil {
				rows[1+i] = []Status{unreachable(m)}
			}
		})
	}
	rows[0], _ = ask[[]Status](ctx, s.dir, centralSocket, pathProcesses, struct{}{}) // under "weft up" the instance lists them
	asking.Wait()
	return s.withOtherMembers(ctx, slices.Concat(rows...)), nil
}

// unreachable stands for all processes of an instance that does not answer.
func unreachable(instance protocol.Member) Status {
	return Status{Name: string(RoleController), Role: RoleController, Instance: instance.Name, PID: int(instance.PID), State: StateUnreachable}
}

func (s switchboard) command(ctx context.Context, command Command) (done struct{}, err error) {
	defer func() { s.services.Audit(ctx, "instance "+string(command.Action), command.Instance, "", err) }()
	if err := checkInstance(s.services, command.Instance); err != nil {
		return done, err
	}
	done, err = client.CallJSON[struct{}](ctx, memberCalls{s.services, command.Instance}, functionCommand, command)
	if errors.Is(err, client.ErrCallLost) && errors.Is(err, client.ErrMayHaveRun) {
		err = protocol.MaybeRun(client.ErrCallLost, "%s was lost before it answered, so it may or may not %s", command.Instance, command.Action)
	}
	return done, err
}

func (s switchboard) succeed(_ context.Context, asked succession) (bool, error) {
	members := s.services.Members()
	i := slices.IndexFunc(members, func(m protocol.Member) bool { return m.Name == asked.Instance })
	if i >= 0 && members[i].Details != asked.Directory {
		return false, nil
	}
	s.services.FailAbsent(asked.Instance)
	return true, nil
}

// memberCalls calls the functions of one member.
type memberCalls struct {
	services *central.Server
	name     string
}

func (m memberCalls) Call(ctx context.Context, function string, input []byte) ([]byte, error) {
	return m.services.CallMember(ctx, m.name, function, input)
}
