package deploy

import (
	"context"
	"encoding/json"

	"github.com/weft/weft/server/internal/catalog"
)

func (s *Service) beginUpload(ctx context.Context, upload catalog.Upload) (string, error) {
	if err := mayDeploy(ctx, upload.App); err != nil {
		return "", err
	}
	defer s.tidySoon()
	id, err := s.shelf.Begin(upload, s.view.Load().policy.MaxReleaseSize)
	return id, s.auditRefusal(ctx, upload.App, err)
}

func (s *Service) writeChunk(ctx context.Context, input []byte) ([]byte, error) {
	defer s.transfer()()
	id, index, frame, err := catalog.ParseChunk(input)
	if err == nil {
		err = s.shelf.Write(ctx, id, index, frame, func(app string) error { return mayDeploy(ctx, app) })
	}
	if err != nil {
		s.tidySoon()
	}
	return nil, err
}

func (s *Service) endUpload(ctx context.Context, id string) (catalog.Binary, error) {
	defer s.tidySoon()
	defer s.transfer()()
	return s.shelf.End(ctx, id, func(app string) error { return mayDeploy(ctx, app) })
}

func (s *Service) auditRefusal(ctx context.Context, app string, err error) error {
	if err != nil {
		s.central.Audit(ctx, string(catalog.Deploy), app, "upload", err)
	}
	return err
}

func (s *Service) readChunk(ctx context.Context, input []byte) ([]byte, error) {
	var address catalog.ChunkAddress
	if err := json.Unmarshal(input, &address); err != nil {
		return nil, err
	}
	defer s.transfer()()
	return s.shelf.Chunk(ctx, address)
}

// transfer marks a call that moves or checks a binary, until it calls the result.
func (s *Service) transfer() (done func()) {
	s.moved.Stop()
	s.threads.shorten(true) // of all threads: reading the chunks and collecting them is as much work as the calls
	return func() { s.moved.Reset(transferPause) }
}
