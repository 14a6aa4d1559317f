package httpsuite

import (
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/bench/internal/load"
	"github.com/weft/weft/bench/internal/site"
)

type scenario struct {
	name, title string
	load.Workload
	rounds      int
	roundLength time.Duration
}

func (s scenario) String() string { return s.name }

const postLength = 4 << 10

var scenarios = []scenario{
	{
		name: "small", title: "Small replies, 64 connections", rounds: 40, roundLength: 60 * time.Millisecond,
		Workload: load.Workload{Request: load.Get(site.SmallPath), ReplyLength: len(site.Greeting), Connections: 64},
	},
	{
		name: "single", title: "Small replies, 1 connection", rounds: 30, roundLength: 40 * time.Millisecond,
		Workload: load.Workload{Request: load.Get(site.SmallPath), ReplyLength: len(site.Greeting), Connections: 1},
	},
	{
		name: "post", title: "4 KiB POSTs with a browser's headers, 64 connections", rounds: 25, roundLength: 60 * time.Millisecond,
		Workload: load.Workload{Request: browserPost(), ReplyLength: len(strconv.Itoa(postLength)), Connections: 64},
	},
	{
		name: "large", title: "1 MiB replies, 16 connections", rounds: 20, roundLength: 80 * time.Millisecond,
		Workload: load.Workload{Request: load.Get(site.LargePath), ReplyLength: site.LargeLength, Connections: 16},
	},
	{
		name: "connect", title: "A new connection for each request, 64 at a time", rounds: 25, roundLength: 60 * time.Millisecond,
		Workload: load.Workload{Request: load.Get(site.SmallPath, "Connection: close"), ReplyLength: len(site.Greeting), Connections: 64, Reconnect: true},
	},
	{
		name: "many", title: "Small replies, 10,000 connections", rounds: 7, roundLength: 250 * time.Millisecond,
		Workload: load.Workload{Request: load.Get(site.SmallPath), ReplyLength: len(site.Greeting), Connections: 10_000},
	},
}

func browserPost() []byte {
	return []byte(strings.Join([]string{
		"POST " + site.UploadPath + " HTTP/1.1",
		"Host: shop.example",
		"Connection: keep-alive",
		"Content-Length: " + strconv.Itoa(postLength),
		`sec-ch-ua: "Chromium";v="140", "Not=A?Brand";v="24", "Google Chrome";v="140"`,
		"sec-ch-ua-mobile: ?0",
		`sec-ch-ua-platform: "Linux"`,
		"User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
		"Content-Type: application/json",
		"Accept: application/json, text/plain, */*",
		"Origin: https://shop.example",
		"Sec-Fetch-Site: same-origin",
		"Sec-Fetch-Mode: cors",
		"Sec-Fetch-Dest: empty",
		"Referer: https://shop.example/cart?step=review",
		"Accept-Encoding: gzip, deflate, br, zstd",
		"Accept-Language: en-US,en;q=0.9,de;q=0.8",
		"Cookie: session=" + strings.Repeat("5f2c", 40) + "; csrf=" + strings.Repeat("9b", 32) + "; theme=dark; consent=necessary,statistics",
		"",
		`"` + strings.Repeat("x", postLength-2) + `"`,
	}, "\r\n"))
}
