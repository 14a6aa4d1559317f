package protocol

import "github.com/weft/weft/internal/wire"

// TypeCluster carries a Cluster, on stream 0, to a client that has greeted with GreetCluster.
const TypeCluster Type = 0x06

// maxAddressBytes bounds the members' addresses together, so that a welcome stays a small frame. Any more are left out.
const maxAddressBytes = 900

// Cluster is what the leader of central services tells a client of their members. A single node's is zero.
type Cluster struct {
	Term      uint64   // rises with each leader
	Forwarded bool     // the connection passes through another member
	Members   []string // addresses; the leader's comes first
}

func (m *Cluster) code(c *wire.Codec) {
	wire.Number(c, &m.Term)
	wire.Bool(c, &m.Forwarded)
	if c.Reading {
		for m.Members = nil; c.Err == nil; {
			var address string
			if wire.Text(c, &address); address == "" {
				break
			}
			m.Members = append(m.Members, address)
		}
		return
	}
	room := maxAddressBytes
	for _, address := range m.Members {
		if room -= len(address) + 2; room >= 0 && address != "" {
			wire.Text(c, &address)
		}
	}
	wire.Text(c, new(string))
}

// Append appends the frame.
func (m *Cluster) Append(dst []byte) []byte {
	c := beginFrame(dst)
	m.code(&c)
	return endFrame(c.Buf, len(dst), Header{Type: TypeCluster})
}

// Decode reads a frame's payload. It ignores bytes after the last field, which a later version may add.
func (m *Cluster) Decode(payload []byte) error {
	c := wire.Codec{Buf: payload, Reading: true}
	m.code(&c)
	return c.Err
}
