// Package become replaces the process with the program that its arguments name, if there are any.
//
// That must happen before server/app claims a worker's descriptors as it is initialised. It does, as Go
// initialises the packages that are ready in the order of their paths, and this one needs only what that one needs too.
package become

import (
	"os"
	"syscall"
)

func init() {
	if len(os.Args) > 1 {
		panic(os.NewSyscallError("exec "+os.Args[1], syscall.Exec(os.Args[1], os.Args[1:], os.Environ())))
	}
}
