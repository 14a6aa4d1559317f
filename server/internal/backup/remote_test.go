package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
)

func serve(t *testing.T, source Source) (*client.Functions, <-chan error) {
	functions, ended := new(client.Functions), make(chan error, 10)
	service := &Service{Life: t.Context(), Source: source, Ended: func(_ context.Context, _ int64, err error) { ended <- err }}
	for name, function := range service.Functions() {
		functions.Register(name, function)
	}
	return functions, ended
}

func TestATransferPassesOnItsBytesAndItsFailure(t *testing.T) {
	sent := bytes.Repeat([]byte("abc"), bufferSize)
	functions, _ := serve(t, func(_ context.Context, to io.Writer) error {
		testenv.Must(to.Write(sent))
		return errors.New("the cause")
	})
	var got bytes.Buffer
	if expectError(t, Running(functions)(t.Context(), &got), "the cause"); !bytes.Equal(got.Bytes(), sent) {
		t.Error(got.Len())
	}
}

func TestTransfersAreBoundedAndEndWhenAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		functions, ended := serve(t, func(_ context.Context, to io.Writer) (err error) {
			for err == nil {
				_, err = to.Write([]byte("more"))
			}
			return err
		})
		for range maxTransfers {
			testenv.Must(functions.Call(t.Context(), functionStart, nil))
		}
		expectError(t, Running(functions)(t.Context(), io.Discard), "which is the limit")
		for range maxTransfers {
			expectError(t, <-ended, "no progress")
		}
		synctest.Wait()
		reader, closed := io.Pipe()
		reader.Close()
		expectError(t, Running(functions)(t.Context(), closed), "closed pipe")
		expectError(t, <-ended, "cancelled")
	})
}
