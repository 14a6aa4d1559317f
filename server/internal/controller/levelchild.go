package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/bootstrap"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/diagnose"
	"github.com/weft/weft/server/internal/offline"
	"github.com/weft/weft/server/internal/priority"
	"github.com/weft/weft/server/internal/statedir"
)

// This file is both ends of the pipe to a run level's process.

// levelInput goes by stdin, as it holds a token.
type levelInput[Order any] struct {
	Order Order
	// Address is empty if central services are not to be asked.
	Address, Token string
	// Background says that the instance is serving.
	Background bool
}

var errCentralAway = errors.New("central services are away")

func runLevel[Outcome, Order any](ctx context.Context, c *controller, name string, order Order, online bool) (outcome Outcome, err error) {
	input := levelInput[Order]{Order: order, Background: c.begun.Load()}
	if online {
		token, err := c.access.tokens()
		if err != nil {
			return outcome, err
		}
		input.Address, input.Token = c.access.withMembers(c.access.address), token.Text()
	}
	encoded, _ := json.Marshal(input) // plain data
	if encoded, err = c.runTask(ctx, name, name, encoded); err == nil {
		err = json.Unmarshal(encoded, &outcome)
	}
	return outcome, err
}

// RunOfflineDeployment makes this process run level 1 of the controller that started it.
func RunOfflineDeployment() error {
	return serveLevel(OfflineDeploymentCommand, func(order offline.Order, dial func() (client.Callable, error), log *slog.Logger) offline.Outcome {
		central, err := dial()
		if err != nil {
			return offline.Outcome{Interrupted: true, Refusal: err.Error()}
		}
		return offline.Deploy(context.Background(), order, central, log)
	})
}

// RunBootstrap makes this process run level 2 of the controller that started it.
func RunBootstrap() error {
	return serveLevel(BootstrapCommand, func(order bootstrap.Order, dial func() (client.Callable, error), log *slog.Logger) bootstrap.Problems {
		return bootstrap.Fetch(context.Background(), order, dial, log)
	})
}

func serveLevel[Order, Outcome any](name string, run func(Order, func() (client.Callable, error), *slog.Logger) Outcome) error {
	if os.Getenv(control.EnvChild) == "" {
		return errors.New("only a controller runs this command; use weft up")
	}
	var input levelInput[Order]
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		return fmt.Errorf("cannot read the order: %w", err)
	}
	if input.Background {
		priority.Background()
	}
	var connection *client.Client
	dial := sync.OnceValues(func() (_ client.Callable, err error) {
		if input.Address == "" {
			return nil, errCentralAway
		}
		ctx, cancel := context.WithTimeout(context.Background(), joinAttempt)
		defer cancel()
		connection, err = client.Dial(ctx, input.Address, client.WithToken(input.Token), client.WithLabel(name), client.WithDialer(statedir.DialAddress))
		if err != nil {
			return nil, reasonOf(err)
		}
		return connection.Central(), nil
	})
	outcome := run(input.Order, dial, diagnose.NewLogger(os.Stderr))
	if connection != nil {
		connection.Close()
	}
	return json.NewEncoder(os.Stdout).Encode(outcome)
}
