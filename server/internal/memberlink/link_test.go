package memberlink

import (
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestAMemberOfALaterRelease(t *testing.T) {
	link := testenv.Must(New(NewIdentity("WFT", "old:3200")))
	answerTo := func(format int) (answer Answer) {
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			defer far.Close()
			if conn, _, err := link.Accept(far); err == nil {
				_ = conn.Reply(Answer{Version: "v1"}) // the other side notices
			}
		}()
		testenv.Must(near.Write([]byte(preamble)))
		conn, hello := tls.Client(near, link.tls), fmt.Sprintf(`{"format": %d, "purpose": "enquire", "later": [1]}`, format)
		testenv.Must(conn.Write(append(binary.LittleEndian.AppendUint16(nil, uint16(len(hello))), hello...)))
		testenv.Check(t, receive(conn, &answer))
		return answer
	}
	if got := answerTo(Format); got != (Answer{Version: "v1"}) {
		t.Errorf("a further field gets %+v", got)
	}
	if got := answerTo(Format + 1); !strings.Contains(got.Refusal, "the weft binary at old:3200 speaks 1; upgrade that") {
		t.Errorf("a later format gets %+v", got)
	}
}
