package cachesuite

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/redis/rueidis"

	"github.com/weft/weft/server/app"
)

// The contenders.
const (
	weftStore     = "weft"
	otterStore    = "otter"
	otterTTLStore = "otter-ttl"
	redisStore    = "redis"
)

const ttl = time.Hour

// store is a contender's cache. get may use the buffer, and set does not keep the value.
type store interface {
	get(buffer []byte, key string) ([]byte, bool)
	set(key string, value []byte) error
}

// storeSpec is a store as the harness orders it.
type storeSpec struct {
	Kind    string
	Region  string // of Weft
	Entries int    // the bound of otter
	Bytes   int    // of values, instead of Entries
	// Exact has otter evict at once, so that it never holds more than its bound.
	Exact   bool
	Address string // of Redis
}

type regionStore struct{ *app.Cache[[]byte] }

func (s regionStore) get(buffer []byte, key string) ([]byte, bool) { return s.Append(buffer[:0], key) }
func (s regionStore) set(key string, value []byte) error           { return s.Set(key, value) }

type privateStore struct{ *otter.Cache[string, []byte] }

func (s privateStore) get(_ []byte, key string) ([]byte, bool) { return s.GetIfPresent(key) }

func (s privateStore) set(key string, value []byte) error {
	s.Set(key, slices.Clone(value))
	return nil
}

func newPrivateStore(spec storeSpec) (store, error) {
	options := &otter.Options[string, []byte]{MaximumSize: spec.Entries}
	if spec.Bytes > 0 {
		options.MaximumWeight, options.Weigher = uint64(spec.Bytes), func(_ string, value []byte) uint32 { return uint32(len(value)) }
	}
	if spec.Kind == otterTTLStore {
		options.ExpiryCalculator = otter.ExpiryWriting[string, []byte](ttl)
	}
	if spec.Exact {
		options.Executor = func(work func()) { work() }
	}
	cache, err := otter.New(options)
	return privateStore{cache}, err
}

type remoteStore struct{ rueidis.Client }

func (s remoteStore) get(_ []byte, key string) ([]byte, bool) {
	value, err := s.Do(context.Background(), s.B().Get().Key(key).Build()).AsBytes()
	return value, err == nil
}

func (s remoteStore) set(key string, value []byte) error {
	return s.Do(context.Background(), s.B().Set().Key(key).Value(rueidis.BinaryString(value)).Build()).Error()
}

func (w *worker) open(spec storeSpec) (store, error) {
	switch spec.Kind {
	case weftStore:
		return regionStore{w.regions[spec.Region]}, w.regions[spec.Region].Clear(context.Background())
	case otterStore, otterTTLStore:
		return newPrivateStore(spec)
	case redisStore:
		client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{spec.Address}, DisableCache: true, ForceSingleClient: true})
		return remoteStore{client}, err
	}
	return nil, fmt.Errorf("there is no store %q", spec.Kind)
}
