package loghistory

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weft/weft/protocol"
)

func now(h *History, q Query) Page {
	page, _ := h.read(q)
	return page
}

func texts(page Page) (all string) {
	for _, line := range page.Lines {
		all += line.Text
	}
	return all
}

func TestQueriesSelectAndResume(t *testing.T) {
	h := New()
	for i, process := range []string{"shop/1", "icm", "shop/2", "shopping/1", "shop/1"} {
		h.Add(Line{Process: process, Text: fmt.Sprint(i)})
	}
	for q, want := range map[Query]string{
		{Last: 9}: "01234", {Last: 2}: "34", {}: "", {Process: "shop", Last: 2}: "24", {Process: "shop/1", Last: 9}: "04", {Process: "sho", Last: 9}: "",
		{Cursor: Cursor{h.epoch, 3}}: "34", {Cursor: Cursor{h.epoch, 99}}: "", {Cursor: Cursor{h.epoch - 1, 3}}: "01234",
	} {
		if got := texts(now(h, q)); got != want {
			t.Errorf("%+v gives %q, want %q", q, got, want)
		}
	}
}

func TestPagesFitACallAndLoseNothingUnsaid(t *testing.T) {
	h := New()
	start := now(h, Query{}).Cursor
	h.Add(Line{Process: "quiet", Text: "why"})
	for range 40 {
		h.Add(Line{Process: "loud", Text: strings.Repeat("\x00", 64<<10)})
	}
	page := now(h, Query{Cursor: start})
	if encoded, _ := json.Marshal(page); !page.Missed || !page.More || page.Lines[0].Text != "why" || len(encoded) > protocol.MaxMessage {
		t.Fatalf("missed: %v, more: %v, %d bytes", page.Missed, page.More, len(encoded))
	}
	rest := now(h, Query{Cursor: page.Cursor})
	if kept := len(page.Lines) + len(rest.Lines) - 1; rest.Missed || rest.More || kept != maxShare/(64<<10+lineOverhead) {
		t.Errorf("missed: %v, more: %v, %d lines", rest.Missed, rest.More, kept)
	}
}

func TestManyProcessesShareTheLimit(t *testing.T) {
	h, text := New(), strings.Repeat("x", 15<<10)
	for i := range maxProcesses + 2 {
		for range 4 {
			h.Add(Line{Process: fmt.Sprint(i), Text: text})
		}
	}
	total := 0
	for _, s := range h.processes {
		total += s.cost
	}
	if total > maxTotal || len(h.processes) != maxProcesses || h.processes["1"] != nil {
		t.Errorf("%d processes have %d bytes", len(h.processes), total)
	}
}

func TestReadWaitsForItsOwnProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, read := New(), make(chan Page)
		go func() { read <- h.Read(context.Background(), Query{Process: "icm"}) }()
		for _, process := range []string{"central", "icm"} {
			synctest.Wait()
			h.Add(Line{Process: process, Text: process})
		}
		if got := texts(<-read); got != "icm" {
			t.Error(got)
		}
	})
}
