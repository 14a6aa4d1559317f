package metrics

import (
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/server/internal/latency"
)

func TestClashesCostOnlyTheClashingSeries(t *testing.T) {
	page := NewPage()
	Gauge(page, "leases", "Ours.", 1)
	for _, worker := range []struct {
		name, text string
		dropped    int
	}{
		{"1", "# HELP a One.\n# TYPE a counter\na 1\n# TYPE h summary\nh_sum 1\nh_count 1\nweft_leases 9\n", 1},
		{"2", "# HELP a Other.\n# TYPE a counter\na{worker=\"x\",exported_worker=\"y\"} 2\nh_count 5\n", 1},
		{"3", "# TYPE a gauge\na 3\nb{x=\"1\",y=\"\"} 1\nb{x=\"1\"} 2\n", 2},
	} {
		if dropped, err := page.With("worker", worker.name).Adopt([]byte(worker.text)); dropped != worker.dropped || err != nil {
			t.Errorf("worker %s: %d dropped, %v", worker.name, dropped, err)
		}
	}
	if _, err := page.Adopt([]byte("c 1\n<html>\n")); err == nil {
		t.Error("a page was adopted")
	}
	const want = `# HELP a One.
# TYPE a counter
a{worker="1"} 1
a{worker="2",exported_exported_worker="x",exported_worker="y"} 2
# TYPE b untyped
b{worker="3",x="1"} 1
# TYPE h summary
h_sum{worker="1"} 1
h_count{worker="1"} 1
# HELP weft_leases Ours.
# TYPE weft_leases gauge
weft_leases 1
`
	if got := string(page.Text()); got != want {
		t.Error(got)
	}
}

func TestBucketsAreCumulativeAndInSeconds(t *testing.T) {
	page, counts := NewPage(), make([]uint64, latency.Buckets)
	counts[firstBound], counts[firstBound+1], counts[latency.Buckets-1] = 1, 2, 4
	Histogram(page, "h", "H.", latency.Histogram{Count: 7, Sum: 1500 * time.Millisecond, Counts: counts})
	for _, line := range []string{`{le="8e-06"} 1`, `{le="1.6e-05"} 3`, `{le="67.108864"} 3`, `{le="+Inf"} 7`, "weft_h_sum 1.5"} {
		if !strings.Contains(string(page.Text()), line+"\n") {
			t.Errorf("%s is missing from\n%s", line, page.Text())
		}
	}
}

func FuzzAdopt(f *testing.F) {
	f.Add("# TYPE a histogram\na_bucket{le=\"1\"} 1\na_sum 1\na_count 1\n", "a_count{worker=\"x\"} 1\n# TYPE b summary\nb{quantile=\"0.5\"} 1 5\n")
	f.Fuzz(func(t *testing.T, first, second string) {
		page := NewPage()
		Gauge(page, "leases", "Ours.", 1)
		_, _ = page.With("worker", "1").Adopt([]byte(first))
		_, _ = page.With("worker", "2").Adopt([]byte(second))
		if families, err := parse(page.Text()); err != nil || len(families["weft_leases"].GetMetric()) != 1 {
			t.Fatalf("%v:\n%s", err, page.Text())
		}
	})
}
