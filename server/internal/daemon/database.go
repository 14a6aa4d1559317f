package daemon

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/weft/weft/server/internal/daemon/ledger"
	"github.com/weft/weft/server/internal/store"
)

const (
	partBytes = 1 << 20
	// partsPerBatch is how many IDs in the log each batch has. With a single key, a row changes fewer pages.
	partsPerBatch = 1 << 16
	// rowsPerStatement spares PostgreSQL round trips.
	rowsPerStatement = 32
	// rowsPerRead keeps each statement of a recovery short.
	rowsPerRead = 256
)

// database stores the ledger. Each row has one part of its data, as an S2 block.
type database struct {
	store  *store.Store
	fence  store.Fence
	packed [32 << 10]byte // room for a usual batch
}

func (d *database) isEmpty(ctx context.Context) (bool, error) {
	var rows int
	err := d.store.Row(ctx, `SELECT count(*) FROM (SELECT 1 FROM daemon_log LIMIT 1) AS first`).Scan(&rows)
	return err == nil && rows == 0, err
}

// write may be repeated, as it must when a commit's outcome is unknown.
func (d *database) write(ctx context.Context, b *ledger.Batch) error {
	return d.store.Fenced(ctx, d.fence, func(tx *store.Tx) (err error) {
		exec := func(query string, args ...any) { _, err = tx.Exec(query, args...) } // after a failure, all fail
		part := 0
		for data := range slices.Chunk(b.Records, partBytes) {
			exec(`INSERT INTO daemon_log (id, data) VALUES ($1, $2) ON CONFLICT DO NOTHING`, b.Number*partsPerBatch+uint64(part), s2.Encode(d.packed[:], data))
			part++
		}
		var names, rows []any
		for _, image := range b.Images {
			names, part = append(names, image.Key), 0
			for data := range slices.Chunk(image.Data, partBytes) {
				rows, part = append(rows, image.Key, part, b.Number, s2.Encode(nil, data)), part+1
			}
		}
		for group := range slices.Chunk(names, rowsPerStatement) {
			exec(`DELETE FROM daemon_images WHERE name IN `+store.Placeholders(1, len(group)), group...)
		}
		const columns = 4
		for group := range slices.Chunk(rows, columns*rowsPerStatement) {
			exec(`INSERT INTO daemon_images (name, part, batch, data) VALUES `+store.Placeholders(len(group)/columns, columns), group...)
		}
		if b.DropBelow != 0 {
			exec(`DELETE FROM daemon_log WHERE id < $1`, b.DropBelow*partsPerBatch)
		}
		return err
	})
}

// load raises the fence first, so that nothing is written behind its back.
func (d *database) load(ctx context.Context) (l *ledger.Ledger, err error) {
	if err := d.store.Fenced(ctx, d.fence, func(*store.Tx) error { return nil }); err != nil {
		return nil, err
	}
	recovery := ledger.Recover()
	err = readJoined(ctx, d.store, "", recovery.Image,
		`SELECT name, part, batch, data FROM daemon_images WHERE (name, part) > ($1, $2) ORDER BY name, part LIMIT $3`)
	if err == nil {
		err = readJoined(ctx, d.store, int64(0), recovery.Batch,
			fmt.Sprintf(`SELECT id / %[1]d, id %% %[1]d, id / %[1]d, data FROM daemon_log
				WHERE id > CAST($1 AS BIGINT) * %[1]d + $2 ORDER BY id LIMIT $3`, partsPerBatch))
	}
	if err == nil {
		l, err = recovery.Finish()
		err = damaged(err)
	}
	return l, err
}

func damaged(err error) error {
	if err != nil {
		return fmt.Errorf("the daemons in the system database cannot be read; restore a backup: %w", err)
	}
	return nil
}

// readJoined pages through rows of key, part, batch and data, and calls use with each key's parts joined.
func readJoined[Key comparable](ctx context.Context, db *store.Store, key Key, use func(batch uint64, data []byte) error, query string) error {
	var part, batch int64
	var joined []byte
	flush := func() (err error) {
		if len(joined) > 0 {
			err = damaged(use(uint64(batch), joined))
		}
		joined = joined[:0]
		return err
	}
	for read := rowsPerRead; read == rowsPerRead; {
		read = 0
		err := db.Each(ctx, func(rows *sql.Rows) error {
			var data sql.RawBytes
			var next int64
			last := key
			err := rows.Scan(&key, &part, &next, &data)
			if read++; err == nil && key != last {
				err = flush()
			}
			if batch = next; err == nil {
				joined, err = appendUnpacked(joined, data)
			}
			return err
		}, query, key, part, rowsPerRead)
		if err != nil {
			return err
		}
	}
	return flush()
}

func appendUnpacked(dst, block []byte) ([]byte, error) {
	length, err := s2.DecodedLen(block)
	if err != nil || length == 0 || length > partBytes {
		return nil, damaged(errors.New("a row is damaged"))
	}
	dst = slices.Grow(dst, length)
	_, err = s2.Decode(dst[len(dst):len(dst)+length], block)
	return dst[:len(dst)+length], damaged(err)
}
