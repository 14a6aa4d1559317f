package soak

import (
	"fmt"
	"testing"
)

func TestAProcessThatShouldLastAndIsReplacedFailsTheRun(t *testing.T) {
	r := &run{systems: []*system{{name: "calm", lasting: []string{"icm", "central", "controller"}}}, samples: [][]sample{{
		{subjects: map[string]reading{"icm": {pid: 1}, "central": {pid: 2}, "changing/1": {pid: 3}}},
		{subjects: map[string]reading{"icm": {pid: 1}, "central": {pid: 4}, "changing/1": {pid: 5}}},
	}}}
	const want = "[calm, central should last throughout, but had 2 lives calm, controller should last throughout, but had 0 lives]"
	if got := fmt.Sprint(r.replaced()); got != want {
		t.Errorf("got %s", got)
	}
}
