package controller

import (
	"context"
	"time"

	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/store"
)

// auditTimeout is how long an order on the local socket waits to be audited. It works without central services.
const auditTimeout = 500 * time.Millisecond

// audit tells central services of an order that did not pass through them, and returns its outcome.
func (c *controller) audit(action Action, detail string, outcome error) error {
	ctx, cancel := context.WithTimeout(context.Background(), auditTimeout)
	defer cancel()
	entry := store.AuditEntry{Action: string(action), Target: c.instance, Detail: detail}
	if outcome != nil {
		entry.Failure = outcome.Error()
	}
	if _, err := relay[struct{}](ctx, c, central.FunctionAuditOrder, entry); err != nil {
		c.log.Info("an order may be missing from the audit log", "command", action, "error", err)
	}
	return outcome
}
