package bootstrap

import (
	"maps"
	"slices"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

// Given is a binary that "weft up" or "weft instance" was given. While the database does
// not have it, it is a local application, and stands in for a deployed one of its name.
type Given struct {
	Name    string          `json:"name"`
	Release catalog.Release `json:"release"` // numbered 0
	// Over is the deployed release that it stands in for, 0 if there was none, or Unknown.
	Over int `json:"over"`
	// Ended says that the deployed release runs in its place.
	Ended bool `json:"ended,omitzero"`
}

// Unknown is the Over of a binary that has met no description yet.
const Unknown = -1

// SameBinary reports whether an earlier one, which may be nil, had the same name and content.
func (g Given) SameBinary(earlier *Given) bool {
	return earlier != nil && earlier.Name == g.Name && earlier.Release.Binary.Digest == g.Release.Binary.Digest
}

// Same is SameBinary with the same arguments and environment.
func (g Given) Same(earlier *Given) bool {
	return g.SameBinary(earlier) && slices.Equal(earlier.Release.Args, g.Release.Args) && maps.Equal(earlier.Release.Env, g.Release.Env)
}

// Succeeding returns g as the next after an earlier one. Giving the same binary again undoes no deploy.
func (g Given) Succeeding(earlier *Given) Given {
	if g.Over, g.Ended = Unknown, false; g.SameBinary(earlier) {
		g.Over, g.Ended = earlier.Over, earlier.Ended
	}
	return g
}

// After returns g as a description leaves it.
func (g Given) After(description catalog.Description) Given {
	deployed := Find(description, g.Name)
	switch {
	case g.Over == Unknown || deployed.Name == "":
		g.Over = deployed.Release.Number
	case deployed.Release.Number != g.Over && !deployed.Candidate:
		g.Ended = true
	}
	return g
}

// Find returns the zero Application for a name that the description lacks.
func Find(description catalog.Description, name string) catalog.Application {
	if i := slices.IndexFunc(description.Applications, func(a catalog.Application) bool { return a.Name == name }); i >= 0 {
		return description.Applications[i]
	}
	return catalog.Application{}
}

// Selection is what decides which applications an instance runs.
type Selection struct {
	Local config.Config
	// Given may be nil. It has been through After with the description.
	Given *Given
	// Dedicated leaves out the other applications, unless their app.instances name the instance.
	Dedicated bool
}

// Of returns a description with only the applications that run here.
func (s Selection) Of(description catalog.Description) catalog.Description {
	all := description
	description.Applications = slices.DeleteFunc(slices.Clone(all.Applications), func(app catalog.Application) bool {
		settings, _ := all.App(s.Local, app, app.Release) // the controller reports one that cannot start
		if len(settings.Instances) > 0 {
			return !slices.Contains(settings.Instances, s.Local.Instance.Name)
		}
		return s.Dedicated && app.Name != s.Given.Name
	})
	if s.Given == nil {
		return description
	}
	local := Find(all, s.Given.Name)
	if s.Given.Ended || local.Release.Number != s.Given.Over {
		return description
	}
	others := slices.DeleteFunc(description.Applications, func(app catalog.Application) bool { return app.Name == s.Given.Name })
	local.Name, local.Release, local.Canary, local.CanaryPercent, local.Default = s.Given.Name, s.Given.Release, nil, 0, true
	for i := range others {
		others[i].Default = others[i].Default && !s.Dedicated
		local.Default = local.Default && !others[i].Default
	}
	description.Applications = slices.Insert(others, 0, local)
	return description
}

// Needs returns the binaries that applications run.
func Needs(applications ...catalog.Application) (binaries []catalog.Binary) {
	for _, app := range applications {
		for _, release := range []*catalog.Release{&app.Release, app.Canary} {
			if release != nil && !app.Stopped && !slices.Contains(binaries, release.Binary) {
				binaries = append(binaries, release.Binary)
			}
		}
	}
	return binaries
}
