// Package journal stores a sequence of blocks so that it survives a crash.
//
// Blocks are copied into a mapped file, so once Append returns they survive the
// death of the process, at the cost of no system call. They survive a power cut
// once Sync returns. Recover says which of the two has happened.
package journal

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	minSegment = 1 << 20
	maxSegment = 32 << 20
	// maxUnmappedSegment is small, since warming a segment holds up the syncs of others.
	maxUnmappedSegment = 2 << 20

	segmentSuffix   = ".log"
	snapshotSuffix  = ".snapshot"
	temporarySuffix = ".tmp"
)

var errClosed = errors.New("the lock journal is closed")

// Journal appends to a directory of segments. It is safe for concurrent use.
// After a failed write or sync every call fails: a second sync could report
// success for pages that the kernel has dropped.
type Journal struct {
	dir      *os.File
	boot     BootID
	unmapped bool

	logBytes, snapshotBytes atomic.Uint64
	low                     atomic.Bool

	mutex    sync.Mutex
	open     []*segment // not yet synced in whole; the last takes appends
	spare    *segment
	nextSize int
	appended uint64 // blocks and segments so far
	err      error

	syncing   sync.Mutex // taken before mutex; guards synced and the unmapping of segments
	synced    uint64
	syncedEnd uint64 // in the first open segment
}

func (j *Journal) current() *segment { return j.open[len(j.open)-1] }

// Append adds a block, which must not be empty.
func (j *Journal) Append(block []byte) error {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.err == nil && len(block) > math.MaxInt32 {
		j.err = fmt.Errorf("a record of %d bytes is too large for the lock journal", len(block))
	}
	if j.err == nil && !j.current().fits(len(block)) {
		if j.nextSize = min(2*j.nextSize, maxSegment); j.unmapped {
			j.nextSize = min(j.nextSize, maxUnmappedSegment)
		}
		j.err = j.roll(len(block))
	}
	if j.err != nil {
		return j.err
	}
	s := j.current()
	if s.append(block); j.spare == nil && !s.fits(minSegment/2) {
		j.low.Store(true)
	}
	j.appended++
	j.logBytes.Add(blockHeaderSize + uint64(len(block)))
	return nil
}

// roll begins a segment with room for a block. If it fails, nothing has changed.
func (j *Journal) roll(room int) (err error) {
	next := j.spare
	if next != nil && next.fits(room) {
		j.spare = nil
	} else if next, err = j.newSegment(headerSize + blockHeaderSize + max(room, minSegment)); err != nil {
		return err
	}
	next.number = j.current().number + 1
	next.set(previousAt, j.current().end)
	if err := os.Rename(next.file.Name(), pathOf(j.dir.Name(), next.number, segmentSuffix)); err != nil {
		next.discard()
		return fmt.Errorf("cannot extend the lock journal: %w", err)
	}
	j.open = append(j.open, next)
	j.appended++
	return nil
}

// Prepare allocates the next segment, so that Append need not. Its error is an
// early warning of a full disk: the journal itself still works.
func (j *Journal) Prepare() error {
	j.mutex.Lock()
	ready, size := j.spare != nil, j.nextSize
	j.mutex.Unlock()
	if ready {
		return nil
	}
	spare, err := j.newSegment(size)
	if err != nil {
		return err
	}
	spare.warm()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.spare != nil || j.err != nil {
		spare.discard()
	} else {
		j.spare = spare
		j.low.Store(false)
	}
	return nil
}

// Low reports whether Prepare is overdue, and only a small reserve is left.
func (j *Journal) Low() bool { return j.low.Load() }

// Sync returns when every block appended before the call is on disk. Calls that overlap share the work.
func (j *Journal) Sync() error {
	j.mutex.Lock()
	wanted := j.appended
	j.mutex.Unlock()

	j.syncing.Lock()
	defer j.syncing.Unlock()
	j.mutex.Lock()
	if j.err != nil || j.synced >= wanted {
		defer j.mutex.Unlock()
		return j.err
	}
	segments, end, appended := slices.Clone(j.open), j.current().end, j.appended
	j.mutex.Unlock()

	var err error
	for i := 0; i < len(segments) && err == nil; i++ {
		err = segments[i].sync()
	}
	full := len(segments) - 1
	if err == nil && full > 0 {
		err = j.dir.Sync()
	}
	if err == nil {
		if j.syncedEnd = end; !j.unmapped || full > 0 {
			segments[full].set(syncedAt, end)
		}
		for _, s := range segments[:full] {
			s.set(syncedAt, s.end)
			s.set(stateAt, stateContinued)
			s.close()
		}
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if err != nil {
		j.err = fmt.Errorf("cannot sync the lock journal in %s: %w", j.dir.Name(), err)
		return j.err
	}
	j.open, j.synced = slices.Delete(j.open, 0, full), appended
	return nil
}

// Mark notes in the file how far it is synced, so that Recover takes a fault before there for damage and not for a torn
// end. Only an unmapped journal needs it: its Sync leaves this out, since it would add a write to the next.
func (j *Journal) Mark() {
	j.syncing.Lock()
	defer j.syncing.Unlock()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.err == nil && j.syncedEnd > 0 {
		j.open[0].set(syncedAt, j.syncedEnd)
	}
}

// Size returns the bytes in the snapshot and in the blocks that follow it.
func (j *Journal) Size() (snapshot, log uint64) { return j.snapshotBytes.Load(), j.logBytes.Load() }

// Close syncs the journal and marks it as complete, so that a reboot is not taken for a power cut.
// Nothing else may use the journal meanwhile.
func (j *Journal) Close() error {
	err := j.Sync()
	j.Mark()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if err == nil {
		j.current().set(stateAt, stateClosed)
		err = j.current().sync()
	}
	for _, s := range j.open {
		s.close()
	}
	if j.spare != nil {
		j.spare.discard()
	}
	j.dir.Close()
	j.open, j.spare, j.err = nil, nil, errClosed
	return err
}
