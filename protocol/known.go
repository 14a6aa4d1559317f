package protocol

import "github.com/weft/weft/internal/wire"

// Known reports whether this release defines the type. A reader skips frames of any other, which come from a later
// release. A frame of a known type on the wrong connection is an error.
func (t Type) Known() bool { return knownTypes[t] }

var knownTypes = func() (known [256]bool) {
	for _, run := range [][2]Type{
		{TypeHello, TypeCluster},
		{TypeHTTPRequest, TypeLinkTimes},
		{TypeOpenLease, TypeRevoke}, {TypeDone, TypeLease}, {TypeLock, TypeWatch}, {TypeList, TypeRemove}, {TypePage, TypeLost},
		{TypeCall, TypeCallTrace},
		{TypeOpenMessages, TypeSync}, {TypeOpened, TypePush},
		{TypeOpenDaemons, TypeDaemonSync},
		{TypeOpenSessions, TypeSessionReply},
	} {
		for t := run[0]; t <= run[1]; t++ {
			known[t] = true
		}
	}
	return known
}()

// AppendUnsupported appends the answer of central services to a frame whose type is not Known.
// On stream 0 nobody waits for one.
func AppendUnsupported(dst []byte, frame Frame) []byte {
	if frame.Stream == 0 {
		return dst
	}
	reply := Reply{Type: TypeFailed, Stream: frame.Stream}
	reply.Err = Errorf(CodeVersion, "central services are of an earlier release, without the request %#02x; upgrade their weft binary", uint8(frame.Type))
	wire.Number(&wire.Codec{Buf: frame.Payload, Reading: true}, &reply.Seq)
	return reply.Append(dst)
}

// ReadKnown is Read that skips frames whose type is not Known.
func (r *Reader) ReadKnown() (Frame, error) {
	for {
		if frame, err := r.Read(); err != nil || frame.Type.Known() {
			return frame, err
		}
	}
}

// versionError says which side to upgrade.
func versionError(oldest, newest, servers uint32) *Error {
	cure := "upgrade the server's weft binary"
	if newest < servers {
		cure = "upgrade the client: its weft binary, or the module in its go.mod"
	}
	return Errorf(CodeVersion, "the client speaks protocol versions %d to %d, and the server speaks %d; %s", oldest, newest, servers, cure)
}
