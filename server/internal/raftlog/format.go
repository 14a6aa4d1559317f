package raftlog

import (
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/weft/weft/internal/wire"
)

// A block of the journal is a run of changes: each is its kind and then these fields,
// coded as docs/protocol.md describes.
//
//	nothing
//	entry     index, term, Raft's type, data
//	deletion  first index, last index
//	value     name, bytes
const (
	changeNothing  uint8 = 1
	changeEntry    uint8 = 2
	changeDeletion uint8 = 3
	changeValue    uint8 = 4
)

type entry struct {
	index, term uint64
	kind        raft.LogType
	data        []byte
}

func entryOf(e *raft.Log) entry { return entry{e.Index, e.Term, e.Type, e.Data} }

func (e *entry) size() uint64 {
	const overhead = 64
	return overhead + uint64(len(e.data))
}

func (e *entry) code(c *wire.Codec) {
	wire.Number(c, &e.index)
	wire.Number(c, &e.term)
	wire.Number(c, &e.kind)
	wire.Bytes(c, &e.data)
}

func appendEntry(block []byte, e entry) []byte {
	c := wire.Codec{Buf: append(block, changeEntry)}
	e.code(&c)
	return c.Buf
}

func appendDeletion(block []byte, from, through uint64) []byte {
	c := wire.Codec{Buf: append(block, changeDeletion)}
	wire.Number(&c, &from)
	wire.Number(&c, &through)
	return c.Buf
}

func appendValue(block []byte, name string, value []byte) []byte {
	c := wire.Codec{Buf: append(block, changeValue)}
	wire.Text(&c, &name)
	wire.Bytes(&c, &value)
	return c.Buf
}

// content is what the changes add up to.
type content struct {
	entries []entry // with consecutive indexes
	bytes   uint64
	values  map[string][]byte
}

func (s *content) apply(block []byte) error {
	c := wire.Codec{Buf: block, Reading: true}
	for len(c.Buf) > 0 {
		var kind uint8
		switch wire.Number(&c, &kind); kind {
		case changeNothing:
		case changeEntry:
			var e entry
			if e.code(&c); c.Err == nil {
				s.add(e)
			}
		case changeDeletion:
			var from, through uint64
			wire.Number(&c, &from)
			wire.Number(&c, &through)
			s.remove(from, through)
		case changeValue:
			var name string
			var value []byte
			wire.Text(&c, &name)
			wire.Bytes(&c, &value)
			s.values[name] = value
		default:
			c.Fail(fmt.Errorf("unknown kind of change %d", kind))
		}
	}
	return c.Err
}

func (s *content) span() (first, last uint64) {
	if len(s.entries) == 0 {
		return 0, 0
	}
	return s.entries[0].index, s.entries[len(s.entries)-1].index
}

// add drops the entries before a gap, which a crash leaves if a snapshot had just replaced them.
func (s *content) add(e entry) {
	if first, last := s.span(); e.index > last+1 {
		s.remove(first, last)
	} else if e.index <= last {
		s.remove(e.index, last)
	}
	s.entries, s.bytes = append(s.entries, e), s.bytes+e.size()
}

func (s *content) remove(from, through uint64) {
	first, last := s.span()
	if from, through = max(from, first), min(through, last); len(s.entries) == 0 || from > through {
		return
	}
	if from > first {
		through = last
	}
	for i := from - first; i <= through-first; i++ {
		s.bytes -= s.entries[i].size()
	}
	s.entries = slices.Delete(s.entries, int(from-first), int(through-first+1))
}
