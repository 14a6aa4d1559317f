package server

import (
	"context"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/console"
)

// ConsoleLink signs a browser in to the console, once.
type ConsoleLink struct {
	URL     string    `json:"url"`
	Expires time.Time `json:"expires"`
}

// NewConsoleLink asks for a link to the admin port at a URL without a path.
// Its secret is in the fragment, which a browser puts in no request and no Referer.
func NewConsoleLink(ctx context.Context, c *client.Client, adminURL string) (ConsoleLink, error) {
	link, err := client.CallJSON[central.ConsoleLink](ctx, c.Central(), central.FunctionConsoleLink, struct{}{})
	return ConsoleLink{adminURL + console.Path + "#link=" + link.Secret, link.Expires}, err
}
