package adminapi

import (
	"encoding/json"
	"mime"
	"net/http"
	"strings"

	"github.com/weft/weft/protocol/pcp"
)

const pcpType = "application/x-pcp"

func (c call) sentPCP() bool {
	kind, _, _ := mime.ParseMediaType(c.Header.Get("Content-Type")) // any other body is taken for JSON
	return kind == pcpType
}

func (c call) wantsPCP() bool {
	accept := c.Header.Get("Accept")
	return strings.Contains(accept, pcpType) || c.sentPCP() && !strings.Contains(accept, "application/json")
}

// readMessage is readBody for a Body that may embed a Message. That can come as PCP, with the rest in the query.
func readMessage[Body any](c call) (body Body, message pcp.Message, err error) {
	carrier, carries := any(&body).(interface{ parse() (pcp.Message, error) })
	if !carries || !c.sentPCP() {
		if body, err = readBody[Body](c); err == nil && carries {
			message, err = carrier.parse()
		}
		return body, message, err
	}
	names := []string{"tenant", "user", "timeout"}
	if _, starts := carrier.(*startBody); starts {
		names = append(names, "class", "name")
	}
	settings, err := readQuery(c, names...)
	if err != nil {
		return body, message, err
	}
	text, err := readAll(c)
	if err != nil {
		return body, message, err
	}
	if message, err = pcp.Parse(text); err != nil {
		return body, message, invalid("%v", err)
	}
	text, _ = json.Marshal(settings) // strings
	body, err = decode[Body](text)
	return body, message, err
}

// reply is a daemon's answer, which writes itself in the form that the caller wants.
type reply struct {
	message pcp.Message
	asPCP   bool
}

func (r reply) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if !r.asPCP {
		writeJSON(w, http.StatusOK, NewMessage(r.message))
		return
	}
	text, _ := r.message.Marshal() // it was parsed
	w.Header().Set("Content-Type", pcpType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(text) // fails only when the client has left
}
