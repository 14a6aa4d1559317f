// Package binaries keeps programs in the system database, each once, as zstd frames of catalog.ChunkSize.
//
// Frames belong to an upload. Only when all have arrived and the whole has been verified does a row
// of the table binaries lead to them from the digest, so that nothing unverified is ever served.
package binaries

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/store"
)

const (
	// claimLife is how long a binary is kept for the deploy that it was uploaded for.
	claimLife = 10 * time.Minute
	maxClaims = 64
)

// Shelf is the binaries of a system. It is safe for concurrent use.
type Shelf struct {
	db  *store.Store
	dir string

	// rows is held while the table binaries changes.
	rows sync.Mutex
	// unpacking lets one upload use one core, and leaves the others to requests.
	unpacking sync.Mutex

	mutex   sync.Mutex
	stored  map[catalog.Digest]entry
	uploads map[string]*upload
	claims  []claim // the oldest first
}

type entry struct {
	catalog.Binary
	upload string
}

// claim is an application's proof that it had a binary, and not only its digest.
type claim struct {
	app    string
	digest catalog.Digest
	made   time.Time
}

// Open reads the list of binaries. Uploads are put together in nameless files in dir.
func Open(ctx context.Context, db *store.Store, dir string) (*Shelf, error) {
	s := &Shelf{db: db, dir: dir, stored: map[catalog.Digest]entry{}, uploads: map[string]*upload{}}
	return s, db.Each(ctx, func(rows *sql.Rows) error {
		var e entry
		err := rows.Scan(&e.Digest, &e.Size, &e.Arch, &e.HasStep, &e.upload)
		s.stored[e.Digest] = e
		return err
	}, `SELECT digest, size, arch, has_step <> 0, upload FROM binaries`)
}

// Close gives up the uploads.
func (s *Shelf) Close() { s.dropUploads(func(*upload) bool { return true }) }

// Find returns a stored binary, or nil.
func (s *Shelf) Find(digest catalog.Digest) *catalog.Binary {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if e, found := s.stored[digest]; found {
		return &e.Binary
	}
	return nil
}

// Claimed reports whether a binary has lately been uploaded for an application.
func (s *Shelf) Claimed(app string, digest catalog.Digest) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.ContainsFunc(s.claims, func(c claim) bool { return c.app == app && c.digest == digest })
}

// Settle ends a claim, for which a release now stands.
func (s *Shelf) Settle(app string, digest catalog.Digest) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.claims = slices.DeleteFunc(s.claims, func(c claim) bool { return c.app == app && c.digest == digest })
}

// Chunk returns one frame.
func (s *Shelf) Chunk(ctx context.Context, at catalog.ChunkAddress) (frame []byte, err error) {
	s.mutex.Lock()
	upload := s.stored[at.Digest].upload
	s.mutex.Unlock()
	err = s.db.Row(ctx, `SELECT frame FROM binary_chunks WHERE upload = $1 AND ordinal = $2`, upload, at.Index).Scan(&frame)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, protocol.NotRun(protocol.CallUnknown, "the system database has no chunk %d of the binary %.64s", at.Index, at.Digest)
	}
	return frame, err
}

// Forget drops idle uploads, and the binaries that are neither used nor claimed. The caller
// lets nothing begin to use one meanwhile. Sweep then frees their space.
func (s *Shelf) Forget(ctx context.Context, now time.Time, used func(catalog.Digest) bool) error {
	s.dropUploads(func(u *upload) bool { return now.Sub(u.touched) > uploadLife })
	s.rows.Lock()
	defer s.rows.Unlock()
	s.mutex.Lock()
	s.claims = slices.DeleteFunc(s.claims, func(c claim) bool { return now.Sub(c.made) > claimLife })
	var unused []catalog.Digest
	for digest := range s.stored {
		if !used(digest) && !slices.ContainsFunc(s.claims, func(c claim) bool { return c.digest == digest }) {
			unused = append(unused, digest)
			delete(s.stored, digest) // if its row stays, so do its chunks, and the next start finds it
		}
	}
	s.mutex.Unlock()
	if len(unused) == 0 {
		return nil
	}
	return s.db.Change(ctx, func(tx *store.Tx) error {
		for _, digest := range unused {
			if _, err := tx.Exec(`DELETE FROM binaries WHERE digest = $1`, string(digest)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Sweep deletes the chunks that belong to no binary and no open upload, each in a transaction of its own.
func (s *Shelf) Sweep(ctx context.Context) error {
	type chunk struct {
		upload  string
		ordinal int
	}
	var orphans []chunk
	err := s.db.Each(ctx, func(rows *sql.Rows) error {
		var c chunk
		err := rows.Scan(&c.upload, &c.ordinal)
		orphans = append(orphans, c)
		return err
	}, `SELECT upload, ordinal FROM binary_chunks WHERE upload NOT IN (SELECT upload FROM binaries)`)
	for _, c := range orphans {
		if err == nil && !s.isOpen(c.upload) {
			err = s.db.Change(ctx, func(tx *store.Tx) error {
				// The upload may have become a binary since the query.
				const drop = `DELETE FROM binary_chunks WHERE upload = $1 AND ordinal = $2 AND NOT EXISTS (SELECT 1 FROM binaries WHERE upload = $1)`
				_, err := tx.Exec(drop, c.upload, c.ordinal)
				return err
			})
		}
	}
	return err
}

func (s *Shelf) isOpen(id string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.uploads[id] != nil
}

// Pending reports whether there are uploads or claims that may yet be abandoned.
func (s *Shelf) Pending() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(s.uploads)+len(s.claims) > 0
}

// keep makes a verified upload the binary with its digest, unless there is one.
func (s *Shelf) keep(ctx context.Context, app string, e entry) error {
	s.rows.Lock()
	defer s.rows.Unlock()
	isNew := s.Find(e.Digest) == nil
	if isNew {
		hasStep := 0
		if e.HasStep {
			hasStep = 1
		}
		err := s.db.Change(ctx, func(tx *store.Tx) error {
			_, err := tx.Exec(`INSERT INTO binaries (digest, size, arch, has_step, upload) VALUES ($1, $2, $3, $4, $5)
				ON CONFLICT (digest) DO UPDATE SET upload = excluded.upload`, string(e.Digest), e.Size, e.Arch, hasStep, e.upload)
			return err
		})
		if err != nil {
			return err
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if isNew {
		s.stored[e.Digest] = e
	}
	s.claims = append(s.claims[max(0, len(s.claims)+1-maxClaims):], claim{app, e.Digest, time.Now()})
	return nil
}
