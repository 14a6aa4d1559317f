package app

import (
	"os"
	"path/filepath"

	"github.com/weft/weft/protocol"
)

// daemonHostAlone describes a program without a controller: its binary names the application, and its host the instance.
func daemonHostAlone() protocol.DaemonHost {
	host, _ := os.Hostname() // only daemons that run on each instance need it
	return protocol.DaemonHost{App: filepath.Base(os.Args[0]), Instance: host}
}
