// Plain is an application without a one-time step.
package main

import "github.com/weft/weft/test/levels/program"

func main() { program.Serve() }
