package protocol

import (
	"reflect"
	"testing"
)

func fullDaemonPage() DaemonPage {
	at := DaemonTime(1_800_000_000_000_001).Time()
	full := DaemonInfo{"counter", "id", "größe", "shop", DaemonStateIdle, "web1", "web1_00", 4188, 7, "admin", "tenant", "ann", at, true, 1, 2, 3, 4,
		&DaemonFailure{Code: DaemonFailurePanic, Reason: "why", Time: at, Event: "message", MessageID: "id.1", Parked: true}}
	return DaemonPage{Daemons: []DaemonInfo{full, full, {Class: "other", Created: at}, full}, Next: 9}
}

func TestDaemonPageIsTheSameInBothForms(t *testing.T) {
	for _, want := range []DaemonPage{fullDaemonPage(), {Daemons: []DaemonInfo{}}} {
		for asked, first := range map[string]byte{"": '{', DaemonPageInFields: DaemonPageInFields[0]} {
			var got DaemonPage
			data, err := want.Marshal([]byte(asked))
			if err == nil {
				err = got.Unmarshal(data)
			}
			if err != nil || data[0] != first || !reflect.DeepEqual(got, want) {
				t.Errorf("asked with %q: %q gives %+v, %v", asked, data, got, err)
			}
			if new(DaemonPage).Unmarshal(data[:len(data)-1]) == nil {
				t.Errorf("asked with %q: a page that is cut short passes", asked)
			}
		}
	}
}

func FuzzDaemonPage(f *testing.F) {
	seed, _ := fullDaemonPage().Marshal([]byte(DaemonPageInFields))
	f.Add(seed[1:])
	f.Fuzz(func(t *testing.T, fields []byte) {
		var page, again DaemonPage
		if page.Unmarshal(append([]byte(DaemonPageInFields), fields...)) != nil {
			return
		}
		data, _ := page.Marshal([]byte(DaemonPageInFields))
		if err := again.Unmarshal(data); err != nil || len(again.Daemons) != len(page.Daemons) || again.Next != page.Next {
			t.Fatalf("%+v comes back as %+v, %v", page, again, err)
		}
	})
}
