package central

import (
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/store"
)

// Shared is the type of Options.Shared.
type Shared = shared.Values

// SharedFiles names the values that a single node keeps as files in its state directory. They are all
// that a cluster needs to start from, and each member keeps its own files of these names up to date.
var SharedFiles = []string{credentials.AdminFile, credentials.ClientFile, credentials.CertificateFile, store.BindingName}
