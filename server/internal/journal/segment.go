package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// segment is one file of blocks.
type segment struct {
	file   *os.File
	mapped []byte // nil if it is written by system calls
	size   int
	number uint64
	end    uint64

	framed  []byte                // scratch
	failure atomic.Pointer[error] // of a write, for sync to report
}

func pathOf(dir string, number uint64, suffix string) string {
	return filepath.Join(dir, fmt.Sprintf("%016d%s", number, suffix))
}

func (s *segment) close() {
	_ = unix.Munmap(s.mapped) // fails only if nothing is mapped
	s.file.Close()
}

func (s *segment) discard() {
	s.close()
	os.Remove(s.file.Name())
}

// newSegment allocates every block beforehand, since a store into a mapped hole on a full disk is SIGBUS.
func (j *Journal) newSegment(size int) (*segment, error) {
	file, err := os.CreateTemp(j.dir.Name(), "*"+temporarySuffix)
	if err != nil {
		return nil, fmt.Errorf("cannot extend the lock journal: %w", err)
	}
	s := &segment{file: file, size: size, end: headerSize}
	if err = retry(func() error { return unix.Fallocate(int(file.Fd()), 0, 0, int64(size)) }); err == nil {
		_, err = file.Write(header{boot: j.boot, written: headerSize}.encode())
	}
	if err == nil {
		err = file.Sync()
	}
	if err == nil && !j.unmapped {
		s.mapped, err = unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		s.discard()
		return nil, fmt.Errorf("cannot extend the lock journal in %s: %w", j.dir.Name(), err)
	}
	return s, nil
}

// warm does now what would otherwise slow each first use of a page. If it fails, the segment is merely slower.
func (s *segment) warm() {
	for pages := range slices.Chunk(s.mapped, minSegment) {
		_ = unix.Madvise(pages, unix.MADV_POPULATE_READ)
	}
	if s.mapped != nil {
		return
	}
	// A sync of blocks that were only allocated must also write the file system's own journal.
	zeros := make([]byte, 64<<10)
	for at := headerSize; at < s.size; at += len(zeros) {
		s.write(zeros[:min(len(zeros), s.size-at)], uint64(at))
	}
	s.fail(s.sync())
}

func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (s *segment) append(block []byte) {
	at := s.end
	if s.end += blockHeaderSize + uint64(len(block)); s.mapped == nil {
		s.framed = appendBlock(s.framed[:0], at, block)
		s.write(s.framed, at)
		return
	}
	copy(s.mapped[at+blockHeaderSize:], block)
	putBlockHeader(s.mapped[at:], at, block)
	s.set(writtenAt, s.end)
}

// set changes a field of the header.
func (s *segment) set(at, value uint64) {
	if s.mapped != nil {
		order.PutUint64(s.mapped[at:], value)
	} else {
		s.write(order.AppendUint64(nil, value), at)
	}
}

func (s *segment) write(data []byte, at uint64) {
	_, err := s.file.WriteAt(data, int64(at))
	s.fail(err)
}

func (s *segment) fail(err error) {
	if err != nil {
		s.failure.Store(new(err))
	}
}

func (s *segment) fits(bytes int) bool { return int(s.end)+blockHeaderSize+bytes <= s.size }

func (s *segment) sync() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return retry(func() error { return unix.Fdatasync(int(s.file.Fd())) })
}
