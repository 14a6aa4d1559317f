package icm

import (
	"hash/crc32"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/admission"
)

// takeSlot returns a free slot, or nil. A request with a session gets one of that session's worker, if it can.
func (x *exchange) takeSlot() *admission.Offer {
	if cookie := x.place.SessionCookie; cookie != "" {
		for name, value, rest, ok := protocol.CutHTTPField(x.head().Fields); ok; name, value, rest, ok = protocol.CutHTTPField(rest) {
			if string(name) != "Cookie" {
				continue
			}
			if id, ok := protocol.FindSessionID(value, cookie); ok {
				return x.place.Lane.TakeFor(uint64(crc32.ChecksumIEEE(id[:protocol.SessionSelectorLength])), x.turn())
			}
		}
	}
	return x.place.Lane.Take(x.turn())
}
