package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestTheUploadBarIsRedrawnOnlyOnATerminal(t *testing.T) {
	for columns, want := range map[int]string{
		0:  "uploading shop (2.0 MB)\nuploaded in",
		24: "uploading shop (2.0 MB)\n\r[         ]   0% 0.0 MB\r[====     ]  50% 1.0 MB\r[=========] 100% 2.0 MB\nuploaded in",
		5:  "uploading shop (2.0 MB)\n\r[]   0% 0.0 MB\r[]  50% 1.0 MB\r[] 100% 2.0 MB\nuploaded in",
	} {
		var output strings.Builder
		bar := &uploadBar{to: &output, name: "shop", columns: columns}
		for sent := range int64(3) {
			bar.show(sent*1e6, 2e6)
		}
		if got := regexp.MustCompile(` \S+\n$`).ReplaceAllString(output.String(), ""); got != want {
			t.Errorf("with %d columns: %q", columns, got)
		}
	}
}
