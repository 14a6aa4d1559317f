package protocol

import (
	"bytes"
	"encoding/json"

	"github.com/weft/weft/internal/wire"
)

// DaemonPageInFields is the Data of a DaemonOpList that asks for its page in fields, which take a tenth
// of the time of JSON. It also begins such a page, since a server that does not know it answers in JSON.
const DaemonPageInFields = "\x01"

// Marshal returns the answer to a request with this Data.
func (p DaemonPage) Marshal(asked []byte) ([]byte, error) {
	if string(asked) != DaemonPageInFields {
		return json.Marshal(p)
	}
	const usualRow = 160
	c := wire.Codec{Buf: append(make([]byte, 0, usualRow*(len(p.Daemons)+1)), DaemonPageInFields...)}
	p.code(&c)
	return c.Buf, nil
}

// Unmarshal reads a page in either form, and keeps none of its memory.
func (p *DaemonPage) Unmarshal(data []byte) error {
	fields, inFields := bytes.CutPrefix(data, []byte(DaemonPageInFields))
	if !inFields {
		return json.Unmarshal(data, p)
	}
	c := wire.Codec{Buf: fields, Reading: true}
	p.Daemons = []DaemonInfo{} // as from JSON
	p.code(&c)
	return c.Err
}

func (p *DaemonPage) code(c *wire.Codec) {
	wire.List(c, &p.Daemons, MaxPageRows)
	for i := range p.Daemons {
		p.Daemons[i].code(c, &p.Daemons[max(i-1, 0)])
	}
	wire.Number(c, &p.Next)
}

func (d *DaemonInfo) code(c *wire.Codec, previous *DaemonInfo) {
	wire.TextLike(c, &d.Class, previous.Class)
	wire.Text(c, &d.ID)
	wire.Text(c, &d.Name)
	wire.TextLike(c, &d.App, previous.App)
	wire.TextLike(c, &d.State, previous.State)
	wire.TextLike(c, &d.Host, previous.Host)
	wire.TextLike(c, &d.Instance, previous.Instance)
	wire.Number(c, &d.PID)
	wire.Number(c, &d.Release)
	wire.TextLike(c, &d.StartedBy, previous.StartedBy)
	wire.TextLike(c, &d.Tenant, previous.Tenant)
	wire.Text(c, &d.User)
	created := DaemonTimeOf(d.Created)
	if wire.Number(c, &created); c.Reading {
		d.Created = created.Time()
	}
	wire.Bool(c, &d.Autostart)
	wire.Number(c, &d.Events)
	wire.Number(c, &d.Errors)
	wire.Number(c, &d.Pending)
	wire.Number(c, &d.Parked)
	CodeDaemonFailure(c, &d.LastError)
}
