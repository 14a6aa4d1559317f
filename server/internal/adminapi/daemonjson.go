package adminapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
)

// Fields are a PCP message's fields as a JSON object, in their order.
type Fields []pcp.Field

// MarshalJSON implements json.Marshaler.
func (f Fields) MarshalJSON() ([]byte, error) {
	object := bytes.NewBufferString("{")
	encoder := json.NewEncoder(object)
	encoder.SetEscapeHTML(false) // that is for the caller's encoder to choose
	for i, field := range f {
		if i > 0 {
			object.WriteByte(',')
		}
		_ = encoder.Encode(field.Name) // a string and a buffer cannot fail
		object.WriteByte(':')
		_ = encoder.Encode(field.Value)
	}
	return append(object.Bytes(), '}'), nil
}

// UnmarshalJSON takes a number, true and false as they are written. It keeps a repeated name, for Check to refuse.
func (f *Fields) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if first, err := decoder.Token(); err != nil || first == nil {
		return err
	} else if first != json.Delim('{') {
		return errors.New(`write fields as an object, like {"add": "5"}`)
	}
	for decoder.More() && len(*f) <= pcp.MaxFields {
		name, _ := decoder.Token() // the caller's decoder has checked the syntax
		switch value, _ := decoder.Token(); value.(type) {
		case string, json.Number, bool:
			*f = append(*f, pcp.Field{Name: fmt.Sprint(name), Value: fmt.Sprint(value)})
		default:
			return fmt.Errorf("the field %.64q is not a string, a number, true or false", name)
		}
	}
	return nil
}

// Message is a PCP message in JSON. It has at most one of the bodies.
type Message struct {
	Fields Fields  `json:"fields"`
	Body   string  `json:"body,omitzero"`
	Base64 *string `json:"body_base64,omitzero"`
}

// NewMessage returns the JSON form.
func NewMessage(m pcp.Message) Message {
	if m.Binary {
		return Message{Fields: m.Fields, Base64: new(base64.StdEncoding.EncodeToString(m.Body))}
	}
	return Message{Fields: m.Fields, Body: string(m.Body)}
}

func (m Message) parse() (parsed pcp.Message, err error) {
	parsed = pcp.Message{Fields: m.Fields, Body: []byte(m.Body), Binary: m.Base64 != nil}
	if !parsed.Binary {
		return parsed, nil
	}
	if m.Body != "" {
		return parsed, invalid(`give either "body" or "body_base64"`)
	}
	if parsed.Body, err = base64.StdEncoding.DecodeString(*m.Base64); err != nil {
		return parsed, invalid("body_base64 is not Base64: %v", err)
	}
	return parsed, nil
}

// DaemonDetails is all about a daemon, with its parameters and its saved fields as objects.
type DaemonDetails struct {
	protocol.DaemonDetails
	Params       Fields  `json:"params"`
	ParamsBody   string  `json:"params_body,omitzero"`
	ParamsBase64 *string `json:"params_body_base64,omitzero"`
	Saved        Fields  `json:"saved"`
	SavedBody    string  `json:"saved_body,omitzero"`
	SavedBase64  *string `json:"saved_body_base64,omitzero"`
}

// NewDaemonDetails returns the JSON form.
func NewDaemonDetails(d protocol.DaemonDetails) DaemonDetails {
	d.Timers, d.Topics = neverNull(d.Timers), neverNull(d.Topics)
	params, saved := NewMessage(d.Params), NewMessage(d.Saved)
	return DaemonDetails{d, params.Fields, params.Body, params.Base64, saved.Fields, saved.Body, saved.Base64}
}

// ParkedMessage is a message or a timer that has failed three times.
type ParkedMessage struct {
	protocol.ParkedMessage
	Message Message `json:"message"`
}

// NewParkedMessage returns the JSON form.
func NewParkedMessage(p protocol.ParkedMessage) ParkedMessage {
	return ParkedMessage{p, NewMessage(p.Message)}
}

func neverNull[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
