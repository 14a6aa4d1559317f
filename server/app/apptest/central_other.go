//go:build !linux

package apptest

import (
	"context"
	"io"
	"testing"

	"github.com/weft/weft/client"
)

// startCentral returns nil, which leaves the application with $WEFT_CENTRAL.
func startCentral(testing.TB, io.Writer) func(context.Context) (*client.Client, error) { return nil }
