package client

import (
	"context"
	"errors"
	"slices"
	"testing"
)

func TestPagesAheadKeepsOrderAndEndsAtAnError(t *testing.T) {
	broken := errors.New("broken")
	rows := pagesAhead(t.Context(), 1, func(_ context.Context, after int) ([]int, int, error) {
		if after == 4 {
			return nil, 5, broken
		}
		return slices.Repeat([]int{after}, after-1), after + 1, nil
	})
	for range 2 {
		var got []int
		var last error
		for row, err := range rows {
			got, last = append(got, row), err
		}
		if !slices.Equal(got, []int{2, 3, 3, 0}) || !errors.Is(last, broken) {
			t.Errorf("got %v and %v", got, last)
		}
	}
}

func TestPagesAheadGivesUpAPageThatNobodyWants(t *testing.T) {
	begun, ended := make(chan struct{}), make(chan struct{})
	for range pagesAhead(t.Context(), 0, func(ctx context.Context, after int) ([]int, int, error) {
		if after > 0 {
			close(begun)
			<-ctx.Done()
			close(ended)
		}
		return []int{1}, 1, nil
	}) {
		<-begun
		break
	}
	<-ended
}
