package servicegraph

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/internal/nearmatch"
)

// State is where a service stands.
type State string

// The states.
const (
	Waiting  State = "waiting" // for its turn, or for a service that it needs
	Starting State = "starting"
	Running  State = "running"
	Stopping State = "stopping"
	Stopped  State = "stopped"
	Failed   State = "failed"
)

// Status is one service in a listing.
type Status struct {
	Name   string    `json:"name"`
	State  State     `json:"state"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	Core   bool      `json:"core"`
	Needs  []string  `json:"needs"`
}

// Order stops or starts one service.
type Order struct {
	Service string `json:"service"`
	Stop    bool   `json:"stop"`
}

// Check says why the order cannot be carried out on the listed services.
func (o Order) Check(services []Status) error {
	var names []string
	for _, service := range services {
		if service.Name != o.Service {
			names = append(names, service.Name)
		} else if o.Stop && service.Core {
			return fmt.Errorf("%s is a core service, or one needs it, so it stops only with its application", o.Service)
		}
	}
	if len(names) == len(services) {
		return errors.New(nearmatch.Unknown("service", o.Service, names))
	}
	return nil
}
