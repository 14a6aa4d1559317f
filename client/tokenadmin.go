package client

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/weft/weft/protocol"
)

// leastOwnOverlap leaves time for the answer to reach a client that rotates its own token.
const leastOwnOverlap = time.Minute

// Rotation says what becomes of a token's earlier secrets.
type Rotation struct {
	// Overlap is how long they still work in full. After it they open nothing new,
	// and serve only the leases that the token has.
	Overlap time.Duration
	// RevokeOld ends them altogether and at once, as after a leak.
	RevokeOld bool
}

// Tokens describes the tokens of the system. It needs the scope read.
func (c *Client) Tokens(ctx context.Context) ([]protocol.TokenInfo, error) {
	return CallJSON[[]protocol.TokenInfo](ctx, c.Central(), protocol.FunctionListTokens, struct{}{})
}

// CreateToken makes a named token. Like the other changes to tokens, it needs the scope admin.
func (c *Client) CreateToken(ctx context.Context, name string, scopes ...string) (protocol.IssuedToken, error) {
	return CallJSON[protocol.IssuedToken](ctx, c.Central(), protocol.FunctionCreateToken, protocol.TokenChange{Name: name, Scopes: scopes})
}

// RevokeToken ends a named token and those of its workers. Its connections close at once, and its leases run out.
func (c *Client) RevokeToken(ctx context.Context, name string) (protocol.TokenInfo, error) {
	return CallJSON[protocol.TokenInfo](ctx, c.Central(), protocol.FunctionRevokeToken, protocol.TokenChange{Name: name})
}

// RotateToken gives a token a new secret. If the result has one, it is in effect, even with an error.
func (c *Client) RotateToken(ctx context.Context, name string, rotation Rotation) (protocol.IssuedToken, error) {
	change := protocol.TokenChange{Name: name, Overlap: rotation.Overlap, RevokeOld: rotation.RevokeOld}
	own, err := c.tokens()
	if err != nil {
		return protocol.IssuedToken{}, err
	}
	if own.Name != name || change.Overlap < 0 || change.Overlap >= leastOwnOverlap && !change.RevokeOld {
		return CallJSON[protocol.IssuedToken](ctx, c.Central(), protocol.FunctionRotateToken, change)
	}
	// Ending its own secret would cut the client off from the new one, so that comes second.
	issued, err := c.RotateToken(ctx, name, Rotation{Overlap: leastOwnOverlap})
	if err != nil {
		return issued, err
	}
	if err := c.retireOwnSecret(ctx, &issued, change); err != nil {
		return issued, fmt.Errorf("the token has its new secret, but the old one may work for up to %v: %w", leastOwnOverlap, err)
	}
	return issued, nil
}

func (c *Client) retireOwnSecret(ctx context.Context, issued *protocol.IssuedToken, change protocol.TokenChange) error {
	renewed, err := Dial(ctx, strings.Join(c.allAddresses(), ","), func(s *settings) { *s = c.settings }, WithToken(issued.Token))
	if err != nil {
		return err
	}
	defer renewed.Close()
	info, err := CallJSON[protocol.TokenInfo](ctx, renewed.Central(), protocol.FunctionRetireToken, change)
	if err == nil {
		issued.TokenInfo = info
	}
	return err
}

// RotateCertificate gives central services a new certificate. Tokens with an earlier pin keep
// working. Clients without a pin are shown the earlier certificate until the overlap ends.
func (c *Client) RotateCertificate(ctx context.Context, overlap time.Duration) (protocol.RotatedCertificate, error) {
	return CallJSON[protocol.RotatedCertificate](ctx, c.Central(), protocol.FunctionRotateCertificate, protocol.TokenChange{Overlap: overlap})
}
