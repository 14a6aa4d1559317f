// Package metrics makes a page in Prometheus's text format. Nothing is kept between
// scrapes: whoever is scraped reads its own counters into a new Page.
package metrics

import (
	"bytes"
	"compress/gzip"
	"maps"
	"net/http"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/weft/weft/server/internal/latency"
)

// Prefix begins the names of all of Weft's own metrics.
const Prefix = "weft_"

// Page adds samples with some labels to a set of families, which it shares with the pages that With makes.
type Page struct {
	families map[string]*dto.MetricFamily
	labels   []*dto.LabelPair
}

// NewPage returns an empty page.
func NewPage() Page { return Page{families: map[string]*dto.MetricFamily{}} }

// With returns the page with one more label. An empty value is no label.
func (p Page) With(name, value string) Page {
	if value != "" {
		p.labels = append(slices.Clip(p.labels), &dto.LabelPair{Name: &name, Value: new(strings.ToValidUTF8(value, "?"))})
	}
	return p
}

// Number is a sample's value.
type Number interface {
	int | int64 | uint32 | uint64 | float64
}

// Gauge adds a sample. The name is without Prefix.
func Gauge[N Number](p Page, name, help string, value N) {
	p.add(name, help, dto.MetricType_GAUGE, &dto.Metric{Gauge: &dto.Gauge{Value: new(float64(value))}})
}

// Counter adds a sample. The name is without Prefix and "_total".
func Counter[N Number](p Page, name, help string, value N) {
	p.add(name+"_total", help, dto.MetricType_COUNTER, &dto.Metric{Counter: &dto.Counter{Value: new(float64(value))}})
}

// Flag adds a gauge of 0 or 1.
func Flag(p Page, name, help string, set bool) {
	if set {
		Gauge(p, name, help, 1)
	} else {
		Gauge(p, name, help, 0)
	}
}

// The buckets of a latency.Histogram at which one of Prometheus ends: each power of two from 8 µs to 67 s.
const (
	firstBound = 7
	lastBound  = 99
	boundStep  = 4
)

// Histogram adds one in seconds.
func Histogram(p Page, name, help string, h latency.Histogram) {
	made := &dto.Histogram{SampleCount: &h.Count, SampleSum: new(h.Sum.Seconds())}
	var below uint64
	for bucket := range lastBound + 1 {
		if bucket < len(h.Counts) {
			below += h.Counts[bucket]
		}
		if bucket >= firstBound && (bucket-firstBound)%boundStep == 0 {
			made.Bucket = append(made.Bucket, &dto.Bucket{CumulativeCount: new(below), UpperBound: new(float64(latency.UpperBound(bucket)) / float64(time.Second))})
		}
	}
	p.add(name, help, dto.MetricType_HISTOGRAM, &dto.Metric{Histogram: made})
}

// Runtime adds what only this process knows of itself.
func Runtime(p Page) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	Gauge(p, "process_goroutines", "Goroutines of a controller or of central services.", runtime.NumGoroutine())
	Gauge(p, "process_heap_live_bytes", "Their live heap at the last collection.", live[0].Value.Uint64())
}

func (p Page) add(name, help string, kind dto.MetricType, sample *dto.Metric) {
	name, sample.Label = Prefix+name, p.labels
	if p.families[name] == nil {
		p.families[name] = &dto.MetricFamily{Name: &name, Help: &help, Type: &kind}
	}
	p.families[name].Metric = append(p.families[name].Metric, sample)
}

// Text returns the whole page, by name.
func (p Page) Text() []byte {
	var text bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(p.families)) {
		before := text.Len()
		if _, err := expfmt.MetricFamilyToText(&text, p.families[name]); err != nil {
			text.Truncate(before) // an application's family that cannot be written spoils no other
		}
	}
	return text.Bytes()
}

// Pack compresses a page's text.
func Pack(text []byte) []byte {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid, and the buffer takes all
	_, _ = packer.Write(text)
	packer.Close()
	return packed.Bytes()
}

// Answer is a page's text as the answer to a scrape.
type Answer []byte

func (a Answer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	header.Set("X-Content-Type-Options", "nosniff")
	if header.Set("Vary", "Accept-Encoding"); acceptsGzip(r) {
		header.Set("Content-Encoding", "gzip")
		a = Pack(a)
	}
	_, _ = w.Write(a) // the scraper has left
}

func acceptsGzip(r *http.Request) bool {
	return slices.ContainsFunc(strings.Split(r.Header.Get("Accept-Encoding"), ","), func(coding string) bool { return strings.TrimSpace(coding) == "gzip" })
}
