package systemtest

import (
	"fmt"
	"io"
	"net/http"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

// Web opens a connection for each request, and so never repeats one.
var Web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testenv.Patience}

// Reply is a whole response, or else has the status 0 and an error's text as its body.
type Reply struct {
	Status int
	Body   string
}

// String returns "STATUS BODY", or the error.
func (r Reply) String() string {
	if r.Status == 0 {
		return r.Body
	}
	return fmt.Sprint(r.Status, " ", r.Body)
}

// Text is String, but for a 200 it is the body alone.
func (r Reply) Text() string {
	if r.Status == http.StatusOK {
		return r.Body
	}
	return r.String()
}

// Fetch sends a request and reads its response to the end.
func Fetch(client *http.Client, request *http.Request) Reply {
	response, err := client.Do(request)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	return Reply{response.StatusCode, string(body)}
}

// Get fetches a URL through Web.
func Get(url string) Reply {
	return Fetch(Web, testenv.Must(http.NewRequest(http.MethodGet, url, nil)))
}

// Post posts a body, which may be nil.
func Post(client *http.Client, url string, body io.Reader) Reply {
	return Fetch(client, testenv.Must(http.NewRequest(http.MethodPost, url, body)))
}

// FreeAddress reserves a port of 127.0.0.1 until the test ends. It refuses connections until
// a program that is told of it listens there, and the kernel gives it to nobody who asks for any port.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	socket := testenv.Must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	tb.Cleanup(func() { syscall.Close(socket) })
	testenv.Check(tb, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	testenv.Check(tb, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	return fmt.Sprint("127.0.0.1:", testenv.Must(syscall.Getsockname(socket)).(*syscall.SockaddrInet4).Port)
}
