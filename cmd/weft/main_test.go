package main

import "testing"

func TestInstanceNumberIsDecimal(t *testing.T) {
	for text, want := range map[string]instanceNumber{"00": 0, "08": 8, "010": 10, "42": 42} {
		var got instanceNumber
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%s is %d, %v", text, got, err)
		}
	}
	if new(instanceNumber).Set("one") == nil {
		t.Error("a word is a number")
	}
}

func TestPrintableLeavesTheTerminalAlone(t *testing.T) {
	if got, want := printable("é 'a'\t\x1b[2J\r\n\u202e\xff"), `é 'a'    \x1b[2J\r\n\u202e`+"\ufffd"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
