package config

import (
	"testing"

	"github.com/weft/weft/internal/docpage"
)

func TestTheManualsFilesLoad(t *testing.T) {
	for _, block := range docpage.Blocks(t, "toml") {
		if _, err := parse(block.Text); err != nil {
			t.Errorf("%s: %v", block.Place, err)
		}
	}
}
