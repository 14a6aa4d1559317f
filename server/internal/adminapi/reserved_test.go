package adminapi

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

func TestAClientCannotUseTheOwnersOfCentralServices(t *testing.T) {
	c := serveDefault(t)
	id, err := c.services.OpenOwner(time.Minute, protocol.Identity{Label: "rollout"}, "", "")
	must(t, err)
	_, err = c.services.Owner(id, "").Lock(c.ctx, []protocol.Lock{client.Exclusive("weft.deploy", "shop")}, 0)
	must(t, err)
	for _, action := range []string{"renew", "unlock", "rollback", "handover"} {
		c.expect("POST /v1/owners/"+id+"/"+action, "", 403, "admin")
	}
	c.expect("DELETE /v1/owners/"+id, "", 403)

	connection, err := client.Dial(c.ctx, c.services.Addr(), client.WithToken(strings.TrimPrefix(c.header.Get("Authorization"), "Bearer ")))
	must(t, err)
	defer connection.Close()
	if _, err := connection.Adopt(c.ctx, id); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("adopting gives %v", err)
	}
	c.expect("GET /v1/locks", "", 200, `"owner":"`+id)
}
