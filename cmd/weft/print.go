package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// outputBuffer is what a pipe takes in one write.
const outputBuffer = 64 << 10

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

func printJSON[T any](value T) error {
	_, err := fmt.Println(printableJSON(value, "  "))
	return err
}

// printableJSON also escapes the controls that JSON allows in a string.
func printableJSON[T any](value T, indent string) string {
	return string(newJSONPrinter[T](indent)(value))
}

// newJSONPrinter returns a printableJSON for many values, each of whose results lasts until the next.
func newJSONPrinter[T any](indent string) func(T) []byte {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	return func(value T) (escaped []byte) {
		plain.Reset()
		_ = encoder.Encode(value) // plain data
		text := bytes.TrimSuffix(plain.Bytes(), []byte("\n"))
		if isVisibleASCII(text) {
			return text
		}
		for _, r := range string(text) {
			if r == '\n' || unicode.IsGraphic(r) {
				escaped = utf8.AppendRune(escaped, r)
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) {
				escaped = fmt.Appendf(escaped, `\u%04x`, unit)
			}
		}
		return escaped
	}
}

func isVisibleASCII[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// printable escapes whatever could move the cursor or restyle a terminal.
func printable(text string) string {
	if isVisibleASCII(text) {
		return text
	}
	var escaped strings.Builder
	escaped.Grow(len(text))
	for _, r := range text {
		switch {
		case r == '\t':
			escaped.WriteString("    ")
		case unicode.IsGraphic(r):
			escaped.WriteRune(r)
		default:
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}
