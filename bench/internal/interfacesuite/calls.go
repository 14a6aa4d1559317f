package interfacesuite

import (
	"context"

	"github.com/weft/weft/bench/internal/site"
	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

const programID = "outside"

func callOperations() []operation {
	pooled := func(s *system, size int) step { return echoing(s.pool.Call, size) }
	return []operation{
		{unit: "bytes", sizes: [...]int{64, 100_003, 1_000_030}, grow: atFirst(registerProgram), jobs: []job{
			viaClient("Call", pooled),
			viaApp("Call", func(size int) step { return echoing(app.Call, size) }),
			viaHTTP("Call", func(s *system, size int) step { return s.visit(callPath, nil, make([]byte, size), size) }),
			viaCLI("Call", func(s *system, size int) step { return s.weft(make([]byte, size), "call", site.EchoFunction) }),
			viaClient("Call through the gateway", func(s *system, size int) step { return echoing(s.client.Program(programID).Call, size) }),
		}},
		{unit: "functions", sizes: [...]int{1, 400, 4000}, grow: declaring(functionsKind), jobs: []job{
			viaClient("Call", func(s *system, _ int) step { return pooled(s, 1) }),
			running("Call", "call "+site.EchoFunction),
			getting("List instances", "/v1/instances"), running("List instances", "instances"),
			running("Restart the workers", "restart "+appName),
		}},
	}
}

// atFirst returns a way to grow that only prepares the system.
func atFirst(prepare func(context.Context, *system) error) func(context.Context, *system, int, int) error {
	return func(ctx context.Context, s *system, from, _ int) error {
		if from > 0 {
			return nil
		}
		return prepare(ctx, s)
	}
}

func echoing(call func(context.Context, string, []byte) ([]byte, error), size int) step {
	input := make([]byte, size)
	return func(ctx context.Context) error { return whole(size)(call(ctx, site.EchoFunction, input)) }
}

func registerProgram(ctx context.Context, s *system) error {
	var functions client.Functions
	functions.Register(site.EchoFunction, site.Echo)
	return outcome(s.client.Register(ctx, programID, &functions))
}
