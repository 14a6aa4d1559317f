// Package servicegraph starts and stops an application's services in the order of their dependencies. It has no I/O.
package servicegraph

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Key stands for the type through which a service is found.
type Key struct{ pointer any }

// KeyOf returns the key of a type.
func KeyOf[T any]() Key { return Key{(*T)(nil)} }

func (k Key) String() string { return strings.TrimPrefix(fmt.Sprintf("%T", k.pointer), "*") }

// Value is what a service's Start returns. It has the type that the service's Key stands for.
type Value any

// Service is a declaration. Run and Stop may be nil.
type Service struct {
	Name                      string
	Key                       Key
	Needs                     []Key
	Core                      bool
	Start                     func(context.Context) (Value, error)
	Run, Stop                 func(context.Context, Value) error
	StartTimeout, StopTimeout time.Duration
}

// arrange puts every service after those that it needs, and otherwise as declared.
// What a core service needs is core too.
func arrange(services []Service) (order []*node, byKey map[Key]*node, err error) {
	byKey = make(map[Key]*node, len(services))
	byName := make(map[string]*node, len(services))
	for _, service := range services {
		if other := byName[service.Name]; other != nil {
			return nil, nil, fmt.Errorf("two services are named %s: one provides %v, and one %v", service.Name, other.Key, service.Key)
		} else if other := byKey[service.Key]; other != nil {
			return nil, nil, fmt.Errorf("the services %s and %s both provide %v; give each a type of its own", other.Name, service.Name, service.Key)
		}
		n := &node{Service: service}
		byKey[service.Key], byName[service.Name] = n, n
	}

	placed := map[*node]bool{}
	var place func(n *node, path []string) error
	place = func(n *node, path []string) error {
		if placed[n] {
			return nil
		} else if i := slices.Index(path, n.Name); i >= 0 {
			return fmt.Errorf("services need each other in a cycle: %s -> %s", strings.Join(path[i:], " -> "), n.Name)
		}
		for _, key := range n.Needs {
			needed := byKey[key]
			if needed == nil {
				return fmt.Errorf("the service %s needs %v, which no service provides", n.Name, key)
			} else if err := place(needed, append(path, n.Name)); err != nil {
				return err
			}
			n.needs = append(n.needs, needed)
		}
		placed[n], order = true, append(order, n)
		return nil
	}
	for _, service := range services {
		if err := place(byKey[service.Key], nil); err != nil {
			return nil, nil, err
		}
	}
	for _, n := range slices.Backward(order) {
		for _, needed := range n.needs {
			needed.Core = needed.Core || n.Core
		}
	}
	return order, byKey, nil
}
