package bootstrap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

func described(shop int, candidate bool) (d catalog.Description) {
	for _, name := range []string{"blog", "mine", "theirs"} {
		d.Applications = append(d.Applications, catalog.Application{Name: name, Release: catalog.Release{Number: 1}, Default: name == "blog"})
	}
	for app, instance := range map[string]string{"mine": "here", "theirs": "there"} {
		d.Settings = append(d.Settings, config.Setting{Scope: config.Scope{App: app}, Key: "app.instances", Value: "['" + instance + "']", Source: config.FromDatabase})
	}
	if shop != 0 {
		d.Applications = append(d.Applications, catalog.Application{Name: "shop", Release: catalog.Release{Number: shop}, Candidate: candidate})
	}
	return d
}

// runs has "name@release" for each application, and "*" after the default one.
func runs(s Selection, d catalog.Description) string {
	s.Local = config.Default()
	s.Local.Instance.Name = "here"
	var all []string
	for _, app := range s.Of(d).Applications {
		all = append(all, fmt.Sprint(app.Name, "@", app.Release.Number, map[bool]string{true: "*"}[app.Default]))
	}
	return strings.Join(all, " ")
}

func TestInstanceRunsWhatAppliesToIt(t *testing.T) {
	if got := runs(Selection{}, described(3, false)); got != "blog@1* mine@1 shop@3" {
		t.Error(got)
	}
	if got := runs(Selection{Given: &Given{Name: "shop", Over: 3}}, described(3, false)); got != "shop@0 blog@1* mine@1" {
		t.Error(got)
	}
}

func TestGivenBinaryStandsInUntilADeployIsCommitted(t *testing.T) {
	given := Given{Name: "shop", Release: catalog.Release{Binary: catalog.Binary{Digest: "a"}}}.Succeeding(nil)
	for i, step := range []struct {
		give      catalog.Digest // at a restart
		deployed  int
		candidate bool
		want      string
	}{
		{deployed: 0, want: "shop@0* mine@1"},
		{deployed: 1, candidate: true, want: "mine@1 shop@1"},
		{deployed: 0, want: "shop@0* mine@1"}, // it was undone
		{deployed: 2, want: "mine@1 shop@2"},
		{give: "a", deployed: 2, want: "mine@1 shop@2"},
		{give: "b", deployed: 2, want: "shop@0* mine@1"},
		{give: "b", deployed: 2, want: "shop@0* mine@1"},
		{deployed: 3, want: "mine@1 shop@3"},
		{deployed: 2, want: "mine@1 shop@2"}, // a rollback
		{deployed: 0, want: "mine@1"},
	} {
		if earlier := given; step.give != "" {
			given.Release.Binary.Digest = step.give
			given = given.Succeeding(&earlier)
		}
		d := described(step.deployed, step.candidate)
		given = given.After(d)
		if got := runs(Selection{Given: &given, Dedicated: true}, d); got != step.want {
			t.Errorf("step %d: got %s, want %s", i, got, step.want)
		}
	}
}
