package daemonapi

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

// api sends "METHOD PATH" with headers written "NAME: VALUE", and returns a function that checks the answer.
func (r rig) api(line, body string, headers ...string) func(status int, parts ...string) []byte {
	r.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(r.ctx, method, r.AdminURL+"/v1/daemons"+path, strings.NewReader(body))
	must(r.t, err)
	request.Header.Set("Authorization", "Bearer "+r.Token("client"))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	must(r.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(r.t, err)
	got := response.StatusCode
	return func(status int, parts ...string) []byte {
		r.t.Helper()
		if got != status {
			r.t.Errorf("%s %.100s: %d %.500s", line, body, got, answer)
		}
		contains(r.t, string(answer), parts...)
		return answer
	}
}

func TestHTTPAPI(t *testing.T) {
	const asPCP, head, one = "Content-Type: application/x-pcp", "pcp-action:MESSAGE\npcp-body-type:text\n", "/echo%2Fone"
	r := up(t, "")
	var got struct{ ID, Next string }
	start := `{"class": "echo", "name": "one", "fields": {"size": 1.50}, "user": "ann"}`
	must(t, json.Unmarshal(r.api("POST ", start, "Idempotency-Key: s")(201), &got))
	r.api("POST ", start, "Idempotency-Key: s")(201, got.ID)
	r.api("POST ", start)(409, `"exists"`, `"id":"`+got.ID)
	r.api("POST ?class=echo&name=two", head+"a:b\n\n", asPCP)(201)
	r.api("POST ", `{"class": "echo", "fields": {"reject": "closed"}}`)(422, "rejected", "closed")
	r.api("POST ", `{"class": "ecko"}`)(404, "ecko")
	r.api("POST ", ``)(400, "class")

	sent := r.api("POST "+one+"/send", `{"body": "x"}`, "Idempotency-Key: m")(200, "message_id")
	r.api("POST "+one+"/send", `{"body": "x"}`, "Idempotency-Key: m")(200, string(sent))
	r.api("POST "+one+"/send", `{"body": "y"}`, "Idempotency-Key: m")(422, "key_reused")
	r.api("POST "+one+"/ask", `{"fields": {"z": "1", "a": true}, "body_base64": "/w==", "tenant": "t", "user": "u"}`)(200,
		`{"fields":{"z":"1","a":"true","from":"t/u","tally":"||"},"body_base64":"/w=="}`)
	r.api("POST "+one+"/ask", `{}`, "Accept: application/x-pcp")(200, head)
	r.api("POST "+one+"/ask?user=bob", head+`at:12\:30`+"\n\nhi", asPCP)(200, head+`at:12\:30`+"\nfrom:/bob\ntally:||||\n\nhi")
	for body, complaint := range map[string]string{
		`{"fields": {"a": "1", "a": "2"}}`: `\"a\"`, `{"fields": {"a": {}}}`: "not a string", `{"fields": []}`: "as an object", `{"add": 5}`: "add",
		`{"body": "a", "body_base64": ""}`: "either", `{"body_base64": "!"}`: "Base64", `{"timeout": "0s"}`: "timeout",
	} {
		r.api("POST "+one+"/send", body)(400, complaint)
	}
	r.api("POST "+one+"/send", "a:b\n\n", asPCP)(400, "pcp-action")
	r.api("POST "+one+"/send?body=x", head+"\n", asPCP)(400, "not one of")
	r.api("POST "+one+"/send", head+"\n"+strings.Repeat("x", 1<<20), asPCP)(413, "limit")
	r.api("GET "+one, "")(200, `"params":{"size":"1.50"}`, `"saved":{"at":"12:30",`, `"saved_body":"hi"`, `"user":"ann"`, `"timers":[]`)

	must(t, json.Unmarshal(r.api("GET ?class=echo&limit=1", "")(200, `"name":"one"`), &got))
	r.api("GET ?class=echo&after="+got.Next, "")(200, `"name":"two"`, `"next":""`)
	r.api("GET ?limit=0", "")(400, "limit")
	r.api("DELETE ", "")(405, "GET or POST")
	r.api("GET ", "", "Authorization: Bearer wrong")(401)
	locker, err := r.admin.CreateToken(r.ctx, "locker", "locks")
	must(t, err)
	r.api("POST "+one+"/send", "", "Authorization: Bearer "+locker.Token)(403, "forbidden")
	r.api("GET "+one, "", "Authorization: Bearer "+locker.Token)(403, "forbidden")

	r.api("POST "+one+"/ask", `{"fields": {"fail": "jam"}}`)(422, `"failed"`, "jam")
	r.api("GET "+one+"/parked", "")(200, `"fields":{"fail":"jam"}`, `"code":101`)
	r.api("POST "+one+"/parked/retry", ``)(400, "either")
	r.api("POST "+one+"/parked/drop", `{"all": true}`)(200, `{"count":1}`)
	r.api("POST "+one+"/restart", `{"wait": true}`)(200)
	r.api("POST "+one+"/stop", `{"wait": true}`)(200)
	r.api("GET "+one, "")(404, "unknown")

	r.api("POST /echo%2Ftwo/ask", `{"fields": {"block": "yes"}, "timeout": "2s"}`)(504, `"may_have_run":true`)
	r.api("POST /echo%2Ftwo/stop", ``)(200)
	r.api("POST /echo%2Ftwo/send", ``)(409, "stopping")
	r.api("POST /echo%2Ftwo/stop", `{"force": true}`)(200)
	r.api("GET ", "")(200, `{"daemons":[],"next":""}`)
}
