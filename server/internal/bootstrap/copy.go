// Package bootstrap is run level 2: the local copy of what the system database says that
// an instance should run, and the process that makes its binaries match.
package bootstrap

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/statedir"
)

const (
	// CopyFile is the name of a Copy in the state directory.
	CopyFile = "instance.json"
	// format rises when an older weft binary would misread a Copy.
	format = 1
)

// Copy is all that an instance needs, beside its binaries, to start without central services.
// Its JSON is a stored format.
type Copy struct {
	Format   int    `json:"format"`
	System   string `json:"system"`
	Instance string `json:"instance"`
	// Route is the address from which the instance reached central services.
	Route       netip.Addr           `json:"route"`
	Keys        credentials.CallKeys `json:"keys"`
	Description catalog.Description  `json:"description"`
	Given       *Given               `json:"given,omitzero"`
}

// ErrNoCopy is what Load returns in a directory that has none.
var ErrNoCopy = errors.New("there is none")

// Load reads the copy in a state directory.
func Load(dir string) (Copy, error) {
	path := filepath.Join(dir, CopyFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Copy{}, ErrNoCopy
	} else if err != nil {
		return Copy{}, err
	}
	var c Copy
	switch err := json.Unmarshal(content, &c); {
	case c.Format > format:
		return Copy{}, fmt.Errorf("%s is from a newer release of Weft", path)
	case err != nil || c.Format != format:
		return Copy{}, fmt.Errorf("%s is damaged", path)
	}
	return c, nil
}

// Save replaces the copy in a state directory, unless that is the same.
func (c Copy) Save(dir string) error {
	c.Format = format
	content, _ := json.MarshalIndent(c, "", "  ") // plain data
	content = append(content, '\n')
	path := filepath.Join(dir, CopyFile)
	if old, _ := os.ReadFile(path); bytes.Equal(old, content) { // one that cannot be read is replaced
		return nil
	}
	return explainDisk(dir, statedir.WriteFile(path, content))
}

// BelongsTo refuses the copy of another instance or system. Most systems have the default ID,
// so the token must also be one that the copy's system knew. An empty system stands for any ID.
func (c Copy) BelongsTo(system, instance string, token protocol.Token) error {
	switch {
	case system != "" && system != c.System:
		return fmt.Errorf("it is of the system %s, not %s", c.System, system)
	case !c.Keys.Knows(token):
		return fmt.Errorf("it is of another system, or older than the token %s", token.Name)
	case instance != c.Instance:
		return fmt.Errorf("it is of the instance %s, not %s", c.Instance, instance)
	}
	return nil
}
