package metrics

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Merge adds another page of Weft's, and this page's labels to it.
func (p Page) Merge(text []byte) error {
	_, err := p.merge(text, func(string) bool { return true })
	return err
}

// Adopt is Merge for an application's page. It returns how many samples it has left out, because they
// would make the whole invalid: repeats, and those whose name is Weft's or is in use for another type.
func (p Page) Adopt(text []byte) (dropped int, err error) {
	return p.merge(text, func(name string) bool { return !strings.HasPrefix(name, Prefix) })
}

func (p Page) merge(text []byte, allowed func(name string) bool) (dropped int, _ error) {
	families, err := parse(text)
	if err != nil {
		return 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(families)) {
		family := families[name]
		if !allowed(name) || p.clashes(family) {
			dropped += len(family.Metric)
			continue
		}
		if p.families[name] == nil {
			p.families[name] = &dto.MetricFamily{Name: family.Name, Help: family.Help, Type: family.Type}
		}
		into, seen := p.families[name], map[string]bool{}
		for _, sample := range family.Metric {
			sample.Label = p.relabel(sample.Label)
			if series := seriesOf(sample.Label); seen[series] {
				dropped++
			} else {
				seen[series], into.Metric = true, append(into.Metric, sample)
			}
		}
	}
	return dropped, nil
}

func parse(text []byte) (families map[string]*dto.MetricFamily, err error) {
	defer func() { // the text is an application's, and the controller's end would be that of all processes
		if reason := recover(); reason != nil {
			families, err = nil, fmt.Errorf("the text cannot be parsed: %v", reason)
		}
	}()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	return parser.TextToMetricFamilies(bytes.NewReader(text))
}

// clashes also looks at the names that a histogram's or a summary's samples have.
func (p Page) clashes(family *dto.MetricFamily) bool {
	name := family.GetName()
	if known := p.families[name]; known != nil {
		return known.GetType() != family.GetType()
	}
	for _, suffix := range [...]string{"_bucket", "_count", "_sum"} {
		base, suffixed := strings.CutSuffix(name, suffix)
		if suffixed && isCompound(p.families[base]) || isCompound(family) && p.families[name+suffix] != nil {
			return true
		}
	}
	return false
}

func isCompound(family *dto.MetricFamily) bool {
	kind := family.GetType()
	return kind == dto.MetricType_HISTOGRAM || kind == dto.MetricType_GAUGE_HISTOGRAM || kind == dto.MetricType_SUMMARY
}

// relabel adds the page's labels. As in Prometheus, a sample's own of the same name becomes "exported_NAME".
func (p Page) relabel(own []*dto.LabelPair) []*dto.LabelPair {
	has := func(labels []*dto.LabelPair, name string) bool {
		return slices.ContainsFunc(labels, func(label *dto.LabelPair) bool { return label.GetName() == name })
	}
	own = slices.DeleteFunc(own, func(label *dto.LabelPair) bool { return label.GetValue() == "" })
	for _, label := range own {
		if name := label.GetName(); has(p.labels, name) {
			for has(own, name) {
				name = model.ExportedLabelPrefix + name
			}
			label.Name = &name
		}
	}
	slices.SortFunc(own, func(a, b *dto.LabelPair) int { return strings.Compare(a.GetName(), b.GetName()) })
	return slices.Concat(p.labels, own)
}

func seriesOf(labels []*dto.LabelPair) string {
	var series strings.Builder
	for _, label := range labels {
		series.WriteString(label.GetName() + "\xff" + label.GetValue() + "\xff") // no UTF-8 has that byte
	}
	return series.String()
}
