//go:build linux

package shm

// Gauge is a third party's view of how full a link's rings are.
type Gauge struct {
	header   *linkHeader
	ringSize uint64
	memory   []byte
}

// RingLevel is the state of one ring, in bytes.
type RingLevel struct {
	Size    uint64 `json:"size"`
	Unread  uint64 `json:"unread"`
	Written uint64 `json:"written"` // ever
}

// OpenGauge maps a link's header, which keeps all of the link's memory in use until Close.
func OpenGauge(memory int) (*Gauge, error) {
	layout, err := readLayout(memory)
	if err != nil {
		return nil, err
	}
	mapped, err := mapMemory(memory, 0, blockSize, 1)
	if err != nil {
		return nil, err
	}
	return &Gauge{header: &view[linkHeader](mapped, 1)[0], ringSize: uint64(layout.ringSize), memory: mapped}, nil
}

// Levels reads both rings.
func (g *Gauge) Levels() (requests, replies RingLevel) {
	return g.level(&g.header.requests), g.level(&g.header.replies)
}

func (g *Gauge) level(ring *ringHeader) RingLevel {
	written := ring.written.Load()
	read := min(ring.read.Load(), written) // it may have passed meanwhile
	return RingLevel{Size: g.ringSize, Unread: min(written-read, g.ringSize), Written: written}
}

// Close unmaps the header.
func (g *Gauge) Close() {
	unmapMemory(g.memory)
	*g = Gauge{}
}
