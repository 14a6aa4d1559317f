// Package nearmatch finds what someone probably meant to type.
package nearmatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Find returns up to three candidates that resemble typed, the closest first.
func Find(typed string, candidates []string) []string {
	const longestCompared = 256 // the distance costs the product of the lengths
	typed = strings.ToLower(typed[:min(len(typed), longestCompared)])
	distances := make(map[string]int)
	var near []string
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(typed, lower)
		if distance <= max(2, len(typed)/3) || len(typed) > 2 && strings.Contains(lower, typed) {
			distances[candidate] = distance
			near = append(near, candidate)
		}
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(distances[a]-distances[b], cmp.Compare(a, b)) })
	return near[:min(len(near), 3)]
}

// Suggest asks whether one of some names was meant.
func Suggest(names []string) string { return "did you mean " + strings.Join(names, " or ") + "?" }

// Unknown says that there is no such thing, and names what may have been meant.
func Unknown(kind, typed string, candidates []string) string {
	text := fmt.Sprintf("there is no %s %q", kind, typed)
	if near := Find(typed, candidates); len(near) > 0 {
		text += " (" + Suggest(near) + ")"
	}
	return text
}
