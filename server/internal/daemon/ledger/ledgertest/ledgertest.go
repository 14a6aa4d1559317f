// Package ledgertest stores a ledger in memory, for tests.
package ledgertest

import (
	"bytes"
	"maps"
	"slices"

	"github.com/weft/weft/server/internal/daemon/ledger"
)

type image struct {
	batch uint64
	data  []byte
}

// Disk is what the system database would hold. The zero value is empty.
type Disk struct {
	Log    []ledger.Batch // with only Number and Records
	images map[string]image
}

// Store takes a batch, or nil.
func (d *Disk) Store(b *ledger.Batch) {
	if b == nil {
		return
	}
	if d.images == nil {
		d.images = map[string]image{}
	}
	for _, i := range b.Images {
		if d.images[i.Key] = (image{b.Number, i.Data}); len(i.Data) == 0 {
			delete(d.images, i.Key)
		}
	}
	d.Log = append(d.Log, ledger.Batch{Number: b.Number, Records: bytes.Clone(b.Records)})
	d.Log = slices.DeleteFunc(d.Log, func(old ledger.Batch) bool { return old.Number < b.DropBelow })
}

// Images returns how many there are.
func (d *Disk) Images() int { return len(d.images) }

// Recover rebuilds the ledger.
func (d *Disk) Recover() (*ledger.Ledger, error) {
	r := ledger.Recover()
	for _, key := range slices.Sorted(maps.Keys(d.images)) {
		if err := r.Image(d.images[key].batch, d.images[key].data); err != nil {
			return nil, err
		}
	}
	for _, b := range d.Log {
		if err := r.Batch(b.Number, b.Records); err != nil {
			return nil, err
		}
	}
	return r.Finish()
}
