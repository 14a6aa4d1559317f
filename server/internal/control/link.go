//go:build linux

package control

import (
	"cmp"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/shm"
)

// LinkFiles is the number of descriptors that one side gets for a link.
const LinkFiles = 4

// Link is one side of everything between an event loop and a worker.
type Link struct {
	*shm.Link
	Bell shm.Doorbell
	// Sockets carries hijacked connections from the ICM to the worker.
	Sockets int

	peerBell shm.Doorbell
}

// CreateLink returns the Files of an Attach message for each shm.Side.
func CreateLink(streams int) (files [2][]int, err error) {
	sockets, err := SocketPair()
	if err != nil {
		return files, err
	}
	sides, err := shm.CreateLink(protocol.HTTPRingSize, streams)
	if err != nil {
		CloseFiles(sockets[:])
		return files, err
	}
	for i, side := range sides {
		files[i] = []int{side.Memory, int(side.Own), int(side.Peer), sockets[i]}
	}
	return files, nil
}

// CheckHello refuses a worker whose Hello shows that it could not serve over our links. The error's text follows the worker's name.
func (m Message) CheckHello() error {
	return cmp.Or(CheckVersion(m.Version), CheckFormat("ring", cmp.Or(m.Ring, 1), shm.LinkVersion))
}

// OpenLink takes over the Files of an Attach message.
func OpenLink(files []int, side shm.Side) (*Link, error) {
	if len(files) < LinkFiles {
		CloseFiles(files)
		return nil, fmt.Errorf("only %d of a link's %d descriptors arrived; raise the limit of open files", len(files), LinkFiles)
	}
	own := shm.LinkFiles{Memory: files[0], Own: shm.Doorbell(files[1]), Peer: shm.Doorbell(files[2])}
	rings, err := shm.OpenLink(own, side)
	if err != nil {
		CloseFiles(files)
		return nil, err
	}
	unix.Close(own.Memory)
	CloseFiles(files[LinkFiles:])
	return &Link{Link: rings, Bell: own.Own, peerBell: own.Peer, Sockets: files[3]}, nil
}

// Close releases the memory and the descriptors.
func (l *Link) Close() {
	l.Link.Close()
	CloseFiles([]int{int(l.Bell), int(l.peerBell), l.Sockets})
}

// NextFrame cuts a frame from bytes peeked at a ring. Frames are committed
// whole, so a partial one is an error.
func NextFrame(peeked []byte) (frame protocol.Frame, rest []byte, err error) {
	frame, size, err := protocol.CutFrame(peeked, protocol.MaxHTTPPayload)
	if err == nil && size == 0 {
		err = fmt.Errorf("the ring ends %d bytes into a frame", len(peeked))
	}
	return frame, peeked[size:], err
}
