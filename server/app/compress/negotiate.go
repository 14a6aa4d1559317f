package compress

import (
	"iter"
	"strconv"
	"strings"
)

const noTransform = "no-transform"

// elements yields those of a field's comma-separated list, which may span several lines.
func elements(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for element := range strings.SplitSeq(line, ",") {
				if !yield(strings.TrimSpace(element)) {
					return
				}
			}
		}
	}
}

func lists(lines []string, wanted string) bool {
	for element := range elements(lines) {
		if strings.EqualFold(element, wanted) {
			return true
		}
	}
	return false
}

// negotiate picks by the weights in Accept-Encoding, or returns nil for no coding.
func negotiate(acceptEncoding []string) *coding {
	const unlisted = -1.0
	forZstd, forGzip, forIdentity, forOthers := unlisted, unlisted, unlisted, unlisted
	for element := range elements(acceptEncoding) {
		name, parameter, _ := strings.Cut(element, ";")
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "zstd":
			forZstd = weight(parameter)
		case "gzip", "x-gzip":
			forGzip = weight(parameter)
		case "identity":
			forIdentity = weight(parameter)
		case "*":
			forOthers = weight(parameter)
		}
	}
	// A client that says only "*" is far more likely to know gzip.
	if forGzip == unlisted {
		forGzip = forOthers
	} else if forZstd == unlisted && forOthers > forGzip {
		forZstd = forOthers
	}
	switch best := max(forZstd, forGzip); {
	case best <= 0 || best < forIdentity:
		return nil
	case forZstd == best:
		return zstdCoding
	}
	return gzipCoding
}

// weight reads "q=0.5". What it cannot read counts as a refusal.
func weight(parameter string) float64 {
	if parameter = strings.TrimSpace(parameter); parameter == "" {
		return 1
	}
	name, number, _ := strings.Cut(parameter, "=")
	q, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err == nil && q > 0 && strings.EqualFold(strings.TrimSpace(name), "q") {
		return min(q, 1)
	}
	return 0
}
