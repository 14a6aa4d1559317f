package enqueue

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

func TestASearchCountsWhatAListingHas(t *testing.T) {
	random, table, b := rand.New(rand.NewPCG(5, 5)), started(), newBatch()
	l := open(table, "job", time.Hour)
	for i := range uint64(1500) {
		testenv.Must(table.Lock(b, request(l, i, "S:"+randomKey(random), fmt.Sprintf("E:k/%d", i))))
	}
	for _, text := range []string{"", "1", "29", "x", "m", "ob", "\x02", "none"} {
		for _, filter := range []protocol.Filter{{}, {Key: protocol.NewKey("n")}, {Mode: protocol.Exclusive}} {
			want, got, matches := map[string]int{}, map[string]int{}, 0
			for _, row := range allRows(table, filter) {
				has := func(field *string) bool { return field != nil && strings.Contains(*field, text) }
				if slices.ContainsFunc(append(row.Key.Fields(), new(row.Key.Name()), &row.Label), has) {
					want[row.Key.Name()]++
					matches++
				}
			}
			filter.Limit = 7
			found := testenv.Must(table.Search(&filter, text, func() bool { return true }))
			for name, count := range found.Names {
				got[name] = *count
			}
			if !maps.Equal(got, want) || found.Matches != matches || len(found.Rows) != min(matches, 7) {
				t.Errorf("%q in %+v: %d matches, %d rows and %v; want %v", text, filter, found.Matches, len(found.Rows), got, want)
			}
		}
	}
}
