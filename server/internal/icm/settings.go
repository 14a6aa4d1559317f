package icm

import (
	"encoding/json"
	"fmt"

	"github.com/weft/weft/server/internal/config"
)

// Settings come with the ICM's Start.
type Settings struct {
	HTTP      config.HTTP
	Functions config.Functions
	// Newer are those in the file that the controller does not know, since it is older than the ICM.
	Newer []config.Setting
}

// readSettings gives its default to whatever an older controller leaves out.
func readSettings(encoded []byte) (Settings, error) {
	all := config.Default()
	settings := Settings{HTTP: all.HTTP, Functions: all.Functions}
	err := json.Unmarshal(encoded, &settings)
	if all.HTTP, all.Functions = settings.HTTP, settings.Functions; err == nil {
		err = all.Apply(settings.Newer)
	}
	if err != nil {
		return Settings{}, fmt.Errorf("reading the settings: %w", err)
	}
	return Settings{HTTP: all.HTTP, Functions: all.Functions}, nil
}
