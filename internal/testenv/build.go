package testenv

import "os/exec"

// GoBuild is "go build" as the Makefile runs it, without cgo, so that compiled packages are shared.
func GoBuild(args ...string) *exec.Cmd {
	cmd := exec.Command("go", append([]string{"build", "-buildvcs=false"}, args...)...)
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	return cmd
}
