package kernelwatch

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

// Offsets wrap every 4 GiB, and the ring is in no order.
func TestArrivalAcrossTheWrap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s slot
		offset := math.MaxUint32 - rapid.Uint32Range(0, 5000).Draw(t, "before the wrap")
		lengths, turn := rapid.SliceOfN(rapid.Uint32Range(1, 1000), 1, len(s.ring)+1).Draw(t, "lengths"), rapid.IntRange(0, 7).Draw(t, "turn")
		want := map[uint32]uint32{offset - 1: 0}
		for i, length := range lengths {
			at := uint32(i + 1)
			s.ring[(turn+i)%len(s.ring)].Store(s.latest.Swap(pair(offset, at)))
			want[offset], want[offset+length-1] = at, at
			offset += length
		}
		for offset, at := range want {
			if got := s.arrival(offset); got != at {
				t.Fatalf("byte %d arrived at %d, want %d", offset, got, at)
			}
		}
	})
}

func FuzzDiagMessage(f *testing.F) {
	f.Add(append(make([]byte, diagMessageSize), 7, 0, diagTCPInfo, 0, 1, 2, 3))
	f.Fuzz(func(t *testing.T, data []byte) {
		var socket kernelSocket
		if socket.decode(data) && (!socket.Local.IsValid() || !socket.Peer.IsValid()) {
			t.Errorf("no addresses in %+v", socket)
		}
	})
}
