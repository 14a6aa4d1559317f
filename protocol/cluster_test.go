package protocol

import (
	"fmt"
	"net"
	"reflect"
	"slices"
	"testing"
)

func TestOnlyAClientThatAsksIsToldOfTheMembers(t *testing.T) {
	token, many := Token{Name: "client"}, Cluster{Term: 7, Forwarded: true}
	for i := range 100 {
		many.Members = append(many.Members, fmt.Sprintf("member-%d.example.com:3200", i))
	}
	greet := func(describe func() Cluster, client func(net.Conn) error) {
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			defer far.Close()
			_, _, _ = AdmitCluster(NewReader(far), far, Nonce{1}, func(string) []Candidate { return []Candidate{{Verifier: token.Verifier()}} }, describe)
		}()
		if err := client(near); err != nil {
			t.Fatal(err)
		}
	}
	var told Cluster
	ask := func(conn net.Conn) (err error) {
		told, err = GreetCluster(NewReader(conn), conn, token, Nonce{2})
		return err
	}
	if greet(func() Cluster { return many }, ask); told.Term != 7 || !told.Forwarded || len(told.Members) < 20 || !slices.Equal(told.Members, many.Members[:len(told.Members)]) {
		t.Errorf("a cluster was told as %+v", told)
	}
	if greet(nil, ask); !reflect.DeepEqual(told, Cluster{}) {
		t.Errorf("an earlier release was told as %+v", told)
	}
	greet(func() Cluster { t.Error("an earlier release would get frames that it does not know"); return many },
		func(conn net.Conn) error { return Greet(NewReader(conn), conn, token, Nonce{2}) })
}

func FuzzCluster(f *testing.F) {
	f.Add((&Cluster{Term: 3, Members: []string{"10.0.0.1:3200", "tls://[::1]:3201"}}).Append(nil)[HeaderSize:])
	f.Fuzz(func(t *testing.T, payload []byte) {
		var first, second Cluster
		if len(payload) > maxAddressBytes/2 || first.Decode(payload) != nil {
			return
		}
		if err := second.Decode(first.Append(nil)[HeaderSize:]); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v: %v", first, second, err)
		}
	})
}
