package app

import (
	"context"
	"errors"
	"os"

	"github.com/weft/weft/client"
)

const envCentral = "WEFT_CENTRAL"

// ErrNoCentral is the error of every lock and message in a program that was started
// alone, without $WEFT_CENTRAL.
var ErrNoCentral = errors.New("this needs central services; start the program with weft up, or set $WEFT_CENTRAL and $WEFT_TOKEN")

var connection shared[*client.Client]

// Client returns the process's connection to central services, which is made at
// the first call. Locks taken through it belong to no request. Do not close it.
//
// Under Weft it needs no set-up. A program started alone connects to
// $WEFT_CENTRAL with the token in $WEFT_TOKEN.
func Client(ctx context.Context) (*client.Client, error) { return connection.get(ctx, dial) }

func dialAlone(ctx context.Context) (*client.Client, error) {
	if test := testRun.Load(); test != nil && test.Dial != nil {
		return test.Dial(ctx)
	}
	address := os.Getenv(envCentral)
	if address == "" {
		return nil, ErrNoCentral
	}
	return client.Dial(ctx, address)
}
