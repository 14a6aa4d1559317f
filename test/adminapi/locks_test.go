package adminapi

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weft/weft/client"
)

// owner returns "POST /v1/owners/ID".
func (c caller) owner() string {
	c.t.Helper()
	return "POST /v1/owners/" + parse[struct{ Owner string }](c, c.expect("POST /v1/owners", `{"ttl": "10m", "label": "night job"}`, 201)).Owner
}

func testLocks(c caller) {
	owner := c.owner()
	locks := []string{`{"name": "stock", "key": [null, "bolt"], "mode": "S"}`}
	for i := range 150 {
		locks = append(locks, fmt.Sprintf(`{"name": "orders", "key": ["%d"]}`, i))
	}
	c.expect(owner+"/lock", `{"locks": [`+strings.Join(locks, ",")+`]}`, 200)
	all := c.expect("GET /v1/locks/search?text=night", "", 200, `"matches":151,"names":[{"name":"orders","locks":150},{"name":"stock","locks":1}],"more_names":false`)
	if rows := len(parse[struct{ Locks []struct{} }](c, all).Locks); rows != 100 {
		c.t.Errorf("a search gives %d rows", rows)
	}
	c.expect("GET /v1/locks/search?text=42&name=orders", "", 200, `{"locks":[{"name":"orders","key":["42"]`, `"key":["142"]`, `"matches":2`)
	c.expect("GET /v1/locks/search?text=nut", "", 200, `{"locks":[],"matches":0,"names":[]`)

	c.expect("POST /v1/locks/remove", `{"name": "stock", "key": ["a", "bolt"]}`, 200, `{"removed":0,"more":false}`)
	c.expect("POST /v1/locks/remove", `{"name": "stock", "key": [null, "bolt"], "mode": "S"}`, 200, `{"removed":1,`)
	c.audited("locks remove", "night job")
	c.expect(owner+"/renew", "", 200, `"lost":[{"serial":1,"name":"stock"`)
	c.expect("POST /v1/locks/remove", `{"name": "orders"}`, 200, `{"removed":0,`)
	c.expect("POST /v1/locks/remove", `{"name": "orders", "all": true}`, 200, `{"removed":150,"more":false}`)
}

func testReservedLocks(c caller) {
	const refusal = "the system's own"
	t, ctx := c.t, c.t.Context()
	locker, ci := c.anonymous().bearer(c.Token("client")), c.newToken("ci", "locks", "deploy:subject")
	connection, err := client.Dial(ctx, c.Central, client.WithToken(c.Token("client")))
	must(t, err)
	defer connection.Close()
	owner := locker.owner()
	for _, name := range []string{"weft.deploy", "weft.daemon", "weft.daemons", "weft.session", "weft.step", "weft." + strings.Repeat("x", 200)} {
		if _, err := connection.Lock(ctx, client.Exclusive("orders", "1"), client.Shared(name)); !errors.Is(err, client.ErrForbidden) {
			t.Errorf("%s over a connection: %v", name, err)
		}
		locker.expect(owner+"/lock", `{"locks": [{"name": "`+name+`", "key": ["subject"]}]}`, 403, refusal)
		c.user().expect("GET /lock?field=other&name="+name, "", 200, refusal)
		c.user().expect("GET /lock?for=session&field=subject&name="+name, "", 200, refusal)
	}
	locker.expect(owner+"/lock", `{"locks": [{"name": "weft"}, {"name": "weftx.a"}, {"name": "a", "key": ["weft.deploy"]}]}`, 200)
	locker.expect(owner+"/lock", `{"locks": [{"name": "weft.step", "key": ["subject"]}]}`, 403, "deploy:subject")
	locker.expect(owner+"/lock", `{"locks": [{"name": "weft.step", "key": ["alone"]}]}`, 200)
	c.user().expect("GET /lock?name=weft.step&field=subject", "", 200, "<nil>")

	ci.expect(owner+"/lock", `{"locks": [{"name": "weft.deploy", "key": ["subject"]}], "wait": "1m"}`, 200)
	ci.expect(owner+"/lock", `{"locks": [{"name": "weft.deploy", "key": ["other"]}]}`, 403)
	ci.expect(owner+"/lock", `{"locks": [{"name": "weft.deploy", "key": [null]}]}`, 403)
	ci.expect(owner+"/unlock", `{"all": true}`, 200)
	contains(t, c.Run("lock", "weft.deploy", "subject", "--", "echo", "held"), "held")
}
