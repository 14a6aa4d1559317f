package queuesuite

import (
	"context"
	"fmt"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/overhead"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/site"
)

const appRoutes = `[app]
routes = ["` + site.SmallPath + `", "` + site.TightPath + `", "/reports", "/search", "/checkout", "/exports", "admin.example"]`

func cost(ctx context.Context, m *contest.Match) error {
	return overhead.Compare(ctx, m, "Declared", []overhead.Variant{
		{Name: "none", Label: "Nothing", Path: site.SmallPath},
		{Name: "queues", Label: "Queues and routes", Command: site.QueuesCommand, Path: site.SmallPath, Config: appRoutes},
		{Name: "tight", Label: fmt.Sprintf("The same, waiting for %d slots", site.Slots), Command: site.QueuesCommand, Path: site.TightPath, Config: appRoutes},
		{Name: rig.Control, Label: "Nothing (control)", Path: site.SmallPath},
	})
}
