package central

import (
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/essentials"
	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/store"
)

// Shared is the type of Options.Shared.
type Shared = shared.Values

// SharedFiles names the values that a single node keeps as files in its state directory. They are all
// that a cluster needs to start from, and each member keeps its own files of these names up to date.
var SharedFiles = []string{credentials.AdminFile, credentials.ClientFile, credentials.CertificateFile, store.BindingName}

// doubtName is the value that has a leader serve nothing before it has checked the database. It is set when
// that has refused the cluster, lest two systems grant the same lock, and when tokens may be out of date.
const doubtName = "doubt"

// AfterLoss returns the values with which one member founds a cluster anew.
func AfterLoss(values map[string][]byte) map[string][]byte {
	kept := map[string][]byte{doubtName: []byte("the majority was lost"), essentials.SystemName: values[essentials.SystemName]}
	for _, name := range SharedFiles {
		kept[name] = values[name]
	}
	return kept
}
