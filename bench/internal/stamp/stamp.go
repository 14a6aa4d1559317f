// Package stamp is what the suite for deploys and its application agree on.
package stamp

import (
	"fmt"
	"os"
)

const (
	// Path answers with the stamp of the binary that serves it. Every other path echoes the request's body.
	Path = "/stamp"
	// Length is that of a stamp, which is the end of a binary.
	Length = 16
)

// Of returns the stamp of the release with this serial number.
func Of(serial int) string { return fmt.Sprintf("release %08d", serial) }

// Own returns the stamp of the running binary.
func Own() ([]byte, error) {
	file, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	own := make([]byte, Length)
	_, err = file.ReadAt(own, info.Size()-Length)
	return own, err
}
