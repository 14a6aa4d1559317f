package essentials

import (
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"maps"
	"strconv"
	"sync"
)

// parts is over how many values the members are spread, so that a change rewrites few of them.
const parts = 64

func partName(part int) string { return "members " + strconv.Itoa(part) }

func (r *Records) part(part int) map[string][]byte {
	records := map[string][]byte{}
	_ = json.Unmarshal(r.values.Get(partName(part)), &records) // a member that is missing joins again
	return records
}

// Members returns the message server's record of each member, by name.
func (r *Records) Members(context.Context) (map[string][]byte, error) {
	records := map[string][]byte{}
	for part := range parts {
		maps.Copy(records, r.part(part))
	}
	return records, nil
}

// ChangeMembers stores records by name. An empty one deletes. Calls must not overlap.
func (r *Records) ChangeMembers(ctx context.Context, records map[string][]byte) error {
	changed := map[int]map[string][]byte{}
	for name, record := range records {
		part := int(crc32.ChecksumIEEE([]byte(name)) % parts)
		if changed[part] == nil {
			changed[part] = r.part(part)
		}
		if changed[part][name] = record; len(record) == 0 {
			delete(changed[part], name)
		}
	}
	var failures [parts]error
	var puts sync.WaitGroup
	for part, records := range changed {
		encoded, _ := json.Marshal(records) // plain data
		puts.Go(func() { failures[part] = r.values.Put(ctx, partName(part), encoded) })
	}
	puts.Wait()
	return errors.Join(failures[:]...)
}
