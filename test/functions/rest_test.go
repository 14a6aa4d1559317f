package functions_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/weft/weft/protocol"
)

func TestOnlyExposedFunctionsAnswerAPOST(t *testing.T) {
	s := upPlain(t, "")
	const failed = `500 application/json {"error":"the function failed; its log has the details","may_have_run":true}`
	for _, c := range []struct{ method, path, input, want string }{
		{"POST", "/double", "21", "200 application/json 42"},
		{"POST", "/context", "", "200 application/octet-stream { acme ada} false"},
		{"POST", "/double", "{", `400 application/json {"error":"bad input: unexpected end of JSON input"`},
		{"POST", "/double", strings.Repeat(" ", protocol.MaxCallPayload+1), `413 application/json {"error":"the input exceeds the limit of 16777216 bytes","may_have_run":false}`},
		{"GET", "/double", "", "405"},
		{"POST", "/fail", "password of the database", failed},
		{"POST", "/fail", "panic", failed},
		{"POST", "/echo", "", "404"},
	} {
		request, err := http.NewRequest(c.method, s.URL+c.path, strings.NewReader(c.input))
		check(t, err)
		request.Header.Set("Expect", "100-continue")
		response, err := http.DefaultClient.Do(request)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if got := fmt.Sprintf("%d %s %s", response.StatusCode, response.Header.Get("Content-Type"), body); err != nil || !strings.HasPrefix(got, c.want) {
			t.Errorf("%s %s: got %s, %v; want %s", c.method, c.path, got, err, c.want)
		}
	}
	s.AwaitOutput("password of the database")
}
