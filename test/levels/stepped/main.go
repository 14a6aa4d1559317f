// Stepped is an application whose one-time step prints a line.
package main

import (
	"context"
	"fmt"

	"github.com/weft/weft/server/app"
	"github.com/weft/weft/test/levels/program"
)

func main() {
	app.OnRelease(func(context.Context) error {
		program.Obey("step")
		fmt.Println("migrated to", program.Version())
		return nil
	})
	program.Serve()
}
