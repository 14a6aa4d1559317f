package controller

import (
	"strings"
	"testing"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
)

func TestAnotherUserGetsOnlyTheAddressesThatItCouldOpen(t *testing.T) {
	for _, c := range []struct{ user, configured, asked, refusal string }{
		{"", "", ":443", ""},
		{"", "", "unix:grpc.sock", ""},
		{"", "", "unix:", "is not an address"},
		{"", "", ":https", "is not an address"},
		{"shop", "", ":1024", ""},
		{"shop", "", ":0", ""},
		{"shop", "", ":1023", "only app.listeners.grpc"},
		{"shop", "", "unix:grpc.sock", "only app.listeners.grpc"},
		{"shop", ":443", "nonsense", ""},
	} {
		u := &unit{app: &application{name: "shop"}, recipe: &recipe{settings: config.App{User: c.user, Listeners: map[string]string{"grpc": c.configured}}}}
		_, err := ownPortFor(u, control.ListenerRequest{Name: "grpc", Address: c.asked})
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
