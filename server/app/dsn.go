package app

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// shortestMasked is the length from which a password's words are masked. Shorter ones are in every sentence.
const shortestMasked = 3

// discreetError is a driver's error without the DSN. It has no Unwrap, which would lead back to that.
type discreetError struct {
	text  string
	cause error
}

func (e discreetError) Error() string        { return e.text }
func (e discreetError) Is(target error) bool { return errors.Is(e.cause, target) }

// withoutDSN withholds an error that quotes the DSN, and masks what any other has of its passwords.
func withoutDSN(err error, dsn string) error {
	const key = `(?is)(?:pass|pwd|secret|token|key)\w*\s*=`
	text := err.Error()
	if strings.Contains(text, dsn) || regexp.MustCompile(`://|`+key).MatchString(text) {
		return discreetError{"the driver's error is withheld, because it quotes the DSN; check how that is written", err}
	}
	var words []string
	// Both take too much rather than too little, since a password may hold any character.
	for _, pattern := range []string{`(?s)^(?:[\w+.-]+://)?[^:]*:(.*)@`, key + `('.*'|.+?(?:[\s&;]\w+\s*=|$))`} {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(dsn, -1) {
			password := regexp.MustCompile(`[\s&;]\w+\s*=$`).ReplaceAllString(match[1], "")
			unescaped, _ := url.PathUnescape(password) // empty if it is not escaped properly
			words = append(words, strings.FieldsFunc(password+" "+unescaped, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })...)
		}
	}
	slices.SortFunc(words, func(a, b string) int { return len(b) - len(a) })
	for _, word := range words {
		if len(word) >= shortestMasked {
			text = strings.ReplaceAll(text, word, "***")
		}
	}
	return discreetError{text, err}
}
