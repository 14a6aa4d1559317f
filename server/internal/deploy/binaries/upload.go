package binaries

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/executable"
	"github.com/weft/weft/server/internal/store"
)

// The limits of uploads.
const (
	MaxUploads       = 32
	MaxUploadsPerApp = 8
	// An upload is dropped after uploadLife without a chunk, or after crowdedLife if another needs its place.
	uploadLife  = 5 * time.Minute
	crowdedLife = 10 * time.Second
	// reserve is the space that an upload leaves to the journal and to the records of a rollout.
	reserve = 8 << 20
)

type upload struct {
	catalog.Upload
	file    *os.File
	touched time.Time // under the shelf's mutex

	mutex   sync.Mutex
	arrived map[int]bool
	failure error // set once it has ended
}

// decoder refuses a frame that needs more than a chunk's memory, whatever its header claims.
var decoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(catalog.ChunkSize)) // the options are valid
	return d
})

var chunks = sync.Pool{New: func() any { return new([catalog.ChunkSize]byte) }}

var errUnknownUpload = protocol.NotRun(protocol.CallUnknown, "the upload has ended, or was idle for too long")

// Begin opens an upload and returns its ID.
func (s *Shelf) Begin(announced catalog.Upload, maxSize config.Size) (string, error) {
	if announced.Size <= 0 {
		return "", errors.New("the binary is empty")
	} else if announced.Size > int64(maxSize) {
		return "", fmt.Errorf("the binary has %d bytes, and the limit is %v; raise deploy.max_release_size", announced.Size, maxSize)
	}
	// Once as it is put together, and once in the database.
	var disk unix.Statfs_t
	if needed := uint64(2*announced.Size + reserve); unix.Statfs(s.dir, &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < needed {
		return "", fmt.Errorf("the disk of central services is full: the upload needs %d MiB, and %d MiB are free", needed>>20, disk.Bavail*uint64(disk.Bsize)>>20)
	}
	file, err := os.CreateTemp(s.dir, ".upload-")
	if err != nil {
		return "", err
	}
	os.Remove(file.Name())
	id, u := rand.Text(), &upload{Upload: announced, file: file, touched: time.Now(), arrived: map[int]bool{}}
	if !s.admit(id, u) {
		if s.dropUploads(func(other *upload) bool { return time.Since(other.touched) > crowdedLife }); !s.admit(id, u) {
			file.Close()
			return "", fmt.Errorf("no more than %d uploads can run at once, and %d for one application; try again later", MaxUploads, MaxUploadsPerApp)
		}
	}
	return id, nil
}

func (s *Shelf) admit(id string, u *upload) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	forApp := 0
	for _, other := range s.uploads {
		if other.App == u.App {
			forApp++
		}
	}
	if len(s.uploads) >= MaxUploads || forApp >= MaxUploadsPerApp {
		return false
	}
	s.uploads[id] = u
	return true
}

// dropUploads also drops those that have ended. It leaves their chunks to Sweep.
func (s *Shelf) dropUploads(condition func(*upload) bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for id, u := range s.uploads {
		if !u.mutex.TryLock() { // a call is at work on it
			continue
		}
		if u.failure != nil || condition(u) {
			u.failure = cmp.Or[error](u.failure, errUnknownUpload)
			u.file.Close()
			delete(s.uploads, id)
		}
		u.mutex.Unlock()
	}
}

// with gives work an upload to itself, and ends the upload unless work says that it goes on.
func (s *Shelf) with(id string, allowed func(app string) error, work func(*upload) (goesOn bool, err error)) error {
	s.mutex.Lock()
	u := s.uploads[id]
	if u != nil {
		u.touched = time.Now()
	}
	s.mutex.Unlock()
	if u == nil {
		return errUnknownUpload
	} else if err := allowed(u.App); err != nil {
		return err
	}
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.failure != nil {
		return u.failure
	}
	goesOn, err := work(u)
	if !goesOn {
		// Chunks that are in flight get the same answer, so that the client shows the cause.
		u.failure = cmp.Or[error](err, errUnknownUpload)
		u.file.Close()
	}
	return err
}

// Write takes a frame. allowed is asked whether the caller may upload for an application. A refusal ends the upload.
func (s *Shelf) Write(ctx context.Context, id string, index int, frame []byte, allowed func(app string) error) error {
	return s.with(id, allowed, func(u *upload) (goesOn bool, err error) {
		if err = s.unpack(u, index, frame); err == nil {
			err = s.db.Change(ctx, func(tx *store.Tx) error {
				_, err := tx.Exec(`INSERT INTO binary_chunks (upload, ordinal, frame) VALUES ($1, $2, $3)`, id, index, frame)
				return err
			})
		}
		if err == nil {
			s.db.Shrink(ctx) // SQLite's allocator keeps megabytes of what it once held, so a binary must not fill the cache
		}
		u.arrived[index] = true
		return err == nil, err
	})
}

func (s *Shelf) unpack(u *upload, index int, frame []byte) error {
	offset := int64(index) * catalog.ChunkSize
	switch {
	case index < 0 || offset >= u.Size:
		return fmt.Errorf("a binary of %d bytes has no chunk %d", u.Size, index)
	case u.arrived[index]:
		return fmt.Errorf("chunk %d was sent twice", index)
	case len(frame) > catalog.MaxFrameSize:
		return fmt.Errorf("chunk %d has %d bytes; the limit is %d", index, len(frame), catalog.MaxFrameSize)
	}
	s.unpacking.Lock()
	defer s.unpacking.Unlock()
	buffer := chunks.Get().(*[catalog.ChunkSize]byte)
	defer chunks.Put(buffer)
	chunk, err := decoder().DecodeAll(frame, buffer[:0])
	if err != nil {
		return fmt.Errorf("chunk %d is damaged: %w", index, err)
	} else if wanted := min(catalog.ChunkSize, u.Size-offset); int64(len(chunk)) != wanted {
		return fmt.Errorf("chunk %d holds %d bytes, not %d", index, len(chunk), wanted)
	}
	if _, err := u.file.WriteAt(chunk, offset); err != nil {
		return fmt.Errorf("central services cannot keep the upload: %w", errors.Unwrap(err))
	}
	return nil
}

// End verifies an upload, and keeps it as a binary.
func (s *Shelf) End(ctx context.Context, id string, allowed func(app string) error) (binary catalog.Binary, err error) {
	err = s.with(id, allowed, func(u *upload) (goesOn bool, err error) {
		if binary, err = s.verify(u); err == nil {
			err = s.keep(ctx, u.App, entry{binary, id})
		}
		return false, err
	})
	return binary, err
}

func (s *Shelf) verify(u *upload) (binary catalog.Binary, err error) {
	if wanted := (catalog.Binary{Size: u.Size}).Chunks(); len(u.arrived) < wanted {
		return binary, fmt.Errorf("the upload is incomplete: %d of %d chunks have arrived", len(u.arrived), wanted)
	}
	s.unpacking.Lock()
	defer s.unpacking.Unlock()
	digest, err := executable.Digest(io.NewSectionReader(u.file, 0, u.Size))
	if err != nil {
		return binary, err
	} else if digest != u.Digest {
		return binary, fmt.Errorf("what has arrived has the checksum %s, not %.64s", digest, u.Digest)
	}
	if binary, err = executable.Check(u.file, u.Size); err != nil {
		return binary, fmt.Errorf("the file %w", err)
	}
	binary.Digest = digest
	return binary, nil
}
