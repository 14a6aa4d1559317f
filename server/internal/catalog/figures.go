package catalog

// ReadFigures is a function of central services: nothing, to Figures. Unlike ListApps it asks no instance.
const ReadFigures = "weft.rollout.figures"

// Figures are what metrics say of deploys.
type Figures struct {
	// Done and Undone count the rollouts that have ended since central services started.
	Done   uint64       `json:"done"`
	Undone uint64       `json:"undone"`
	Apps   []AppFigures `json:"apps"`
}

// AppFigures is an application in Figures.
type AppFigures struct {
	Name       string `json:"name"`
	Release    int    `json:"release"`
	Canary     int    `json:"canary"`
	Stopped    bool   `json:"stopped"`
	RollingOut bool   `json:"rolling_out"`
	Stalled    bool   `json:"stalled"`
}
