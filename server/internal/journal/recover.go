package journal

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// CurrentBoot returns the kernel's boot ID.
func CurrentBoot() (BootID, error) {
	const path = "/proc/sys/kernel/random/boot_id"
	text, err := os.ReadFile(path)
	if err != nil {
		return BootID{}, fmt.Errorf("cannot tell a restart from a power cut: %w", err)
	}
	id, err := hex.DecodeString(strings.ReplaceAll(strings.TrimSpace(string(text)), "-", ""))
	if err != nil || len(id) != len(BootID{}) {
		return BootID{}, fmt.Errorf("%s does not hold a UUID", path)
	}
	return BootID(id), nil
}

// Recovery is a journal that has been read and not yet changed.
type Recovery struct {
	// LostTail says that the machine went down with the journal open, so
	// blocks appended after the last Sync may be missing.
	LostTail bool
	// Unmapped, if set before Resume, suits a journal that is synced after each append. Blocks are then
	// written by system calls, because a store into a mapping has a whole large page synced.
	Unmapped bool

	dir                     string
	boot                    BootID
	first, next             uint64   // the numbers of the segments that count
	ends                    []uint64 // of their blocks
	logBytes, snapshotBytes uint64
}

// Recover passes apply every block in a directory, in order. A block is valid
// only during the call. A directory that does not exist is an empty journal.
func Recover(dir string, boot BootID, apply func(block []byte) error) (*Recovery, error) {
	r := &Recovery{dir: dir, boot: boot, first: 1}
	snapshots, err := numbered(dir, snapshotSuffix)
	if err != nil {
		return nil, err
	}
	if len(snapshots) > 0 {
		r.first = slices.Max(snapshots)
	}
	headers, err := r.readHeaders(len(snapshots) > 0)
	if err == nil && len(snapshots) > 0 {
		err = r.readSnapshot(apply)
	}
	if err == nil {
		err = r.readSegments(headers, apply)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// numbered returns the numbers of the files with a suffix, in rising order.
func numbered(dir, suffix string) ([]uint64, error) {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the lock journal: %w", err)
	}
	var numbers []uint64
	for _, file := range files {
		number, err := strconv.ParseUint(strings.TrimSuffix(file.Name(), suffix), 10, 63)
		if err == nil && file.Name() == filepath.Base(pathOf(dir, number, suffix)) {
			numbers = append(numbers, number)
		}
	}
	return numbers, nil
}

// readHeaders returns the headers of the run of segments from r.first on.
func (r *Recovery) readHeaders(expected bool) (headers []header, err error) {
	numbers, err := numbered(r.dir, segmentSuffix)
	if err != nil {
		return nil, err
	}
	missing := func() error {
		return &DamageError{pathOf(r.dir, r.first+uint64(len(headers)), segmentSuffix), 0, "the file is missing"}
	}
	for _, number := range numbers {
		if number < r.first {
			continue
		}
		h, err := readHeader(pathOf(r.dir, number, segmentSuffix))
		if err != nil {
			return nil, err
		}
		r.LostTail = h.boot != r.boot && h.state != stateClosed
		if number == r.first+uint64(len(headers)) {
			headers, expected = append(headers, h), h.state == stateContinued
		} else if !r.LostTail || h.synced != 0 || len(headers) == 0 {
			return nil, missing()
		}
	}
	if expected {
		return nil, missing()
	}
	return headers, nil
}

func (r *Recovery) readSnapshot(apply func([]byte) error) error {
	path := pathOf(r.dir, r.first, snapshotSuffix)
	h, err := readHeader(path)
	if err != nil {
		return err
	}
	if r.snapshotBytes, err = readBlocks(path, math.MaxUint64, apply); err == nil && r.snapshotBytes != h.written {
		return errBlock(path, r.snapshotBytes)
	}
	return err
}

func errBlock(path string, offset uint64) error {
	return &DamageError{path, offset, "a block is missing or fails its checksum"}
}

// readSegments stops at the first gap. That is a torn tail if nothing after it
// can have been relied on, and damage otherwise.
func (r *Recovery) readSegments(headers []header, apply func([]byte) error) error {
	r.next = r.first
	for i, h := range headers {
		later := headers[i+1:]
		limit, required := uint64(math.MaxUint64), h.synced
		if len(later) == 0 && !r.LostTail {
			required = max(required, h.written)
		}
		if len(later) > 0 && later[0].previous != 0 {
			limit = later[0].previous
		}
		if len(later) > 0 && (!r.LostTail || slices.ContainsFunc(later, func(h header) bool { return h.synced != 0 })) {
			required = max(required, limit)
		}
		path := pathOf(r.dir, r.next, segmentSuffix)
		end, err := readBlocks(path, limit, apply)
		if err != nil {
			return err
		}
		if end < required || h.state != 0 && end != h.synced {
			return errBlock(path, end)
		}
		r.ends, r.logBytes = append(r.ends, end), r.logBytes+end
		if r.next++; end != limit {
			break
		}
	}
	return nil
}

func readHeader(path string) (header, error) {
	file, err := os.Open(path)
	if err != nil {
		return header{}, err
	}
	defer file.Close()
	var buf [headerSize]byte
	if _, err := io.ReadFull(file, buf[:]); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return header{}, &DamageError{path, 0, "the header is cut short"}
	} else if err != nil {
		return header{}, err
	}
	return decodeHeader(path, &buf)
}

// readBlocks applies the valid blocks before limit and returns where they end.
func readBlocks(path string, limit uint64, apply func([]byte) error) (end uint64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	limit = min(limit, uint64(info.Size()))
	reader := bufio.NewReaderSize(io.NewSectionReader(file, headerSize, info.Size()), 64<<10)
	var head [blockHeaderSize]byte
	var block []byte
	for end = headerSize; end+blockHeaderSize <= limit; end += blockHeaderSize + uint64(len(block)) {
		if _, err := io.ReadFull(reader, head[:]); err != nil {
			return 0, err
		}
		length := order.Uint32(head[:])
		if length == 0 || end+blockHeaderSize+uint64(length) > limit {
			break
		}
		block = slices.Grow(block[:0], int(length))[:length]
		if _, err := io.ReadFull(reader, block); err != nil {
			return 0, err
		}
		if checksum(end, block) != order.Uint32(head[4:]) {
			break
		}
		if err := apply(block); err != nil {
			return 0, &DamageError{path, end, err.Error()}
		}
	}
	return end, nil
}

// Resume opens the journal for appending. The first block and the end of
// LostTail reach the disk together, so a crash cannot separate them.
func (r *Recovery) Resume(first []byte) (*Journal, error) {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(r.dir)
	if err != nil {
		return nil, err
	}
	j := &Journal{dir: dir, boot: r.boot, unmapped: r.Unmapped, nextSize: minSegment}
	var s *segment
	if err = steps(r.removeUnused, dir.Sync, func() error { return syncPath(filepath.Dir(r.dir)) }, r.syncSegments); err == nil {
		s, err = j.newSegment(minSegment + len(first))
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	s.number = r.next
	s.append(first)
	if len(r.ends) > 0 {
		s.set(previousAt, r.ends[len(r.ends)-1])
	}
	s.set(syncedAt, s.end)
	rename := func() error { return os.Rename(s.file.Name(), pathOf(r.dir, s.number, segmentSuffix)) }
	if err := steps(s.sync, rename, dir.Sync, r.markContinued); err != nil {
		s.discard() // which keeps it if it has its name
		dir.Close()
		return nil, fmt.Errorf("cannot extend the lock journal: %w", err)
	}
	j.open = []*segment{s}
	j.snapshotBytes.Store(r.snapshotBytes)
	// Each start leaves a segment behind, which only compaction removes.
	j.logBytes.Store(max(r.logBytes, (r.next-r.first)*minSegment) + s.end)
	return j, nil
}

// removeUnused removes what a crash left: temporary files, what a snapshot replaced, and segments past a gap.
func (r *Recovery) removeUnused() error {
	files, err := os.ReadDir(r.dir)
	for i := 0; err == nil && i < len(files); i++ {
		if name := files[i].Name(); strings.HasSuffix(name, temporarySuffix) {
			err = os.Remove(filepath.Join(r.dir, name))
		}
	}
	if err != nil {
		return err
	}
	numbers, err := numbered(r.dir, segmentSuffix)
	for i := len(numbers) - 1; err == nil && i >= 0 && numbers[i] >= r.next; i-- {
		err = os.Remove(pathOf(r.dir, numbers[i], segmentSuffix))
	}
	if err != nil {
		return err
	}
	return removeBefore(r.dir, r.first)
}

// syncSegments syncs what a killed process left in the page cache.
func (r *Recovery) syncSegments() error {
	for number := r.first; number < r.next; number++ {
		if err := syncPath(pathOf(r.dir, number, segmentSuffix)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Recovery) markContinued() error {
	for i, end := range r.ends {
		file, err := os.OpenFile(pathOf(r.dir, r.first+uint64(i), segmentSuffix), os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = file.WriteAt(order.AppendUint64(order.AppendUint64(nil, end), stateContinued), syncedAt)
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
