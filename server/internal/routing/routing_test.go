package routing

import (
	"errors"
	"net/url"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func tableOf(tb testing.TB, routes ...string) *Table[string] {
	table := new(Table[string])
	for _, text := range routes {
		var route Route
		testenv.Check(tb, route.UnmarshalText([]byte(text)))
		table.Set(route, text)
	}
	return table
}

func (t *Table[T]) lookUp(method, target, host string) (T, error) {
	return t.Find(Locate([]byte(method), []byte(target), []byte(host)))
}

func TestLongestRouteWinsAndHostComesFirst(t *testing.T) {
	table := tableOf(t, "/", "/api", "/api/v2/admin", "/caf%C3%A9", "Shop.example.com", "*.example.com/img", "*.eu.example.com", "pay.example.com/card")
	const ambiguous = "ambiguous"
	for request, want := range map[string]string{
		"GET / h":                    "/",
		"GET /api h":                 "/api",
		"GET /api/ h":                "/api",
		"GET /api?x=/../v2 h":        "/api",
		"GET /apiary h":              "/",
		"GET /API h":                 "/",
		"GET /%61pi/x h":             "/api",
		"GET /%2561pi h":             "/",
		"GET /caf%c3%a9/x h":         "/caf%C3%A9",
		"GET /api/v2 h":              "/api",
		"GET /api/v2/admin/x h":      "/api/v2/admin",
		"GET /api/a%2Fb//c/./..d h":  "/api",
		"GET /x//y/%zz/% h":          "/",
		"OPTIONS * h":                "/",
		"GET /api SHOP.example.com.": "Shop.example.com",
		"GET /img shop.example.com":  "Shop.example.com",
		"GET /.. shop.example.com:1": "Shop.example.com",
		"GET /img a.b.example.com":   "*.example.com/img",
		"GET /img example.com":       "/",
		"GET /img badexample.com":    "/",
		"GET /img a.eu.example.com":  "*.eu.example.com",
		"GET /img pay.example.com":   "*.example.com/img",
		"GET /api pay.example.com":   "/api",
		"GET /api [::1]:80":          "/api",

		"GET /img " + strings.Repeat("a", 300) + ".example.com": "*.example.com/img",
		"GET http://shop.example.com:80/api h":                  "Shop.example.com",
		"GET http://shop.example.com?/api h":                    "Shop.example.com",
		"GET http://shop.example.com@h/api shop.example.com":    "/api",
		"GET http:/api h":                  "/api",
		"GET http:///card pay.example.com": "pay.example.com/card",
		"CONNECT shop.example.com:443 h":   "Shop.example.com",

		"GET /x/../api h":       ambiguous,
		"GET /api/../x h":       ambiguous,
		"GET /api/%2e%2E/x h":   ambiguous,
		"GET /api/a%2f..%2fx h": ambiguous,
		"GET //api h":           ambiguous,
		"GET /./api h":          ambiguous,
		"GET /api%2Fx h":        ambiguous,
		"GET /api/v2//admin h":  ambiguous,
	} {
		words := strings.Fields(request)
		got, err := table.lookUp(words[0], words[1], words[2])
		if errors.Is(err, ErrAmbiguous) {
			got = ambiguous
		}
		if got != want {
			t.Errorf("%.80s: got %q, %v; want %q", request, got, err, want)
		}
	}
	if _, err := tableOf(t, "/api", "a.test").lookUp("GET", "/", "b.test"); !errors.Is(err, ErrNoRoute) {
		t.Errorf("got %v", err)
	}
}

func TestManyRoutesBesideEachOther(t *testing.T) {
	var table Table[int]
	const count = 5 * fewBranches
	for i := range count {
		table.Set(Route{Host: "h" + strconv.Itoa(i*7%count), Prefix: "/a"}, i*7%count)
		table.Set(Route{Prefix: "/" + strconv.Itoa(i)}, -i)
	}
	for i := range count + 1 {
		byHost, hostErr := table.Find([]byte("h"+strconv.Itoa(i)), []byte("/a/b"))
		byPath, pathErr := table.Find([]byte("other"), []byte("/"+strconv.Itoa(i)))
		if found := hostErr == nil && pathErr == nil && byHost == i && byPath == -i; found != (i < count) {
			t.Errorf("%d led to %d, %v and %d, %v", i, byHost, hostErr, byPath, pathErr)
		}
	}
}

func TestOnlyTheRootRouteIsSole(t *testing.T) {
	for routes, want := range map[string]bool{"/": true, "/a": false, "/ /a": false, "/ h": false, "": false} {
		if _, got := tableOf(t, strings.Fields(routes)...).Sole(); got != want {
			t.Errorf("%q: got %t", routes, got)
		}
	}
}

func TestLookUpAllocatesNothing(t *testing.T) {
	table := tableOf(t, "/", "*.example.com/api/v2")
	target, host := []byte("/%61pi/v2/orders/17?full=1"), []byte("Shop.Example.com:443")
	if n := testing.AllocsPerRun(100, func() { testenv.Must(table.Find(Locate(nil, target, host))) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestRoutesThatNoRequestCouldMatchAreRefused(t *testing.T) {
	for _, text := range []string{"", "/a/../b", "/a//b", "/.", "/a%2Fb", "/%2e%2e", "/a?b", "/ä", "*", "a b", "*./x", "h:80", "/a/*", "/a,/b"} {
		if err := new(Route).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

// FuzzEveryReadingAgrees checks that a request is routed only where each way of reading its path would send it.
func FuzzEveryReadingAgrees(f *testing.F) {
	for _, target := range []string{"/a/b", "/a/%2e%2e/c", "//a", "/a%2fb", "/%61/./b", "http://u@h:1/c/d?x", "x:/a/b/", "x:a", "/c//d"} {
		f.Add(target)
	}
	prefixes := []string{"/c/d", "/a/b", "/a"}
	table := tableOf(f, append(prefixes, "/", "h/c")...)
	f.Fuzz(func(t *testing.T, target string) {
		u, err := url.ParseRequestURI(target)
		got, refusal := table.lookUp("GET", target, "other")
		if err != nil || refusal != nil || strings.Contains(u.Host, "[") {
			return
		}
		host, _, _ := strings.Cut(strings.ToLower(u.Host), ":")
		_, raw := Locate(nil, []byte(target), nil)
		keptSlashes := strings.NewReplacer("%2f", "%252f", "%2F", "%252F").Replace(string(raw))
		segmentwise := testenv.Must(url.PathUnescape(keptSlashes))
		for _, reading := range []string{u.Path, path.Clean(u.Path), segmentwise, path.Clean(segmentwise), testenv.Must(url.PathUnescape(path.Clean(string(raw))))} {
			want := "/"
			for _, prefix := range prefixes {
				if want == "/" && strings.HasPrefix(reading+"/", prefix+"/") {
					want = prefix
				}
			}
			if strings.TrimSuffix(host, ".") == "h" && strings.HasPrefix(reading+"/", "/c/") {
				want = "h/c"
			}
			if got != want {
				t.Fatalf("%q goes to %s, but read as %q it is under %s", target, got, reading, want)
			}
		}
	})
}
