package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func get(path, etag string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("If-None-Match", etag)
	Handler().ServeHTTP(w, r)
	return w
}

func TestEveryFileHasItsTypeAndThePolicy(t *testing.T) {
	testenv.Check(t, fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := Path + strings.TrimPrefix(name, "static/")
		w := get(path, "")
		if w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" || w.Header().Get("Content-Security-Policy") != policy {
			t.Errorf("%s: %d %v", path, w.Code, w.Header())
		}
		if again := get(path, w.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s with its ETag: %d", path, again.Code)
		}
		return nil
	}))
}

func TestOtherPaths(t *testing.T) {
	for path, want := range map[string]int{
		"/": http.StatusFound, "/console": http.StatusFound, Path: http.StatusOK,
		Path + "pages": http.StatusNotFound, Path + "pages/": http.StatusNotFound, Path + "../console.go": http.StatusNotFound,
	} {
		if w := get(path, ""); w.Code != want || want == http.StatusFound && w.Header().Get("Location") != Path {
			t.Errorf("%s: %d %v, want %d", path, w.Code, w.Header(), want)
		}
	}
}
