package server

import (
	"context"
	"fmt"

	"github.com/weft/weft/server/internal/controller"
	"github.com/weft/weft/server/internal/haproxy"
)

// HAProxyOptions is the ports and the certificate of HAProxy.
type HAProxyOptions = haproxy.Options

// HAProxyConfig asks every instance for its addresses. It fails rather than leave one out.
func HAProxyConfig(ctx context.Context, system System, options HAProxyOptions) (haproxy.Config, error) {
	answers, err := system.Oversee(ctx, Oversight{Action: controller.ActionEntrance})
	if err != nil {
		return haproxy.Config{}, err
	}
	if err := Failures(answers); err != nil {
		return haproxy.Config{}, fmt.Errorf("the configuration would lack an instance: %w", err)
	}
	var instances []haproxy.Instance
	for _, answer := range answers {
		if answer.Entrance != nil {
			instances = append(instances, *answer.Entrance)
		}
	}
	return haproxy.Write(instances, options)
}
