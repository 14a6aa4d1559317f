package offline

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/executable"
)

const settingsSuffix = ".toml"

// leftoverSuffixes are what editors, package managers and copying tools leave. Such a file would become a second application.
var leftoverSuffixes = []string{"~", ".bak", ".old", ".orig", ".new", ".tmp", ".part", ".partial", ".swp", ".dpkg-new", ".dpkg-tmp"}

// DropDir returns the drop folder that settings name.
func DropDir(settings config.Config) string {
	if settings.Deploy.DropDir != "" {
		return settings.Deploy.DropDir
	}
	return filepath.Join(settings.Dir, "drop")
}

// Files returns the paths of all that a drop folder holds. The default one need not exist.
func Files(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths, err
}

// scan returns the binaries in a drop folder, in the order of their names, and logs why each other file is not one.
func scan(dir string, log *slog.Logger) (gifts []Gift) {
	if dir == "" {
		return nil
	}
	paths, err := Files(dir)
	if info, statErr := os.Stat(dir); statErr == nil && info.Mode().Perm()&0o002 != 0 {
		err = fmt.Errorf("anybody could put code into it; run chmod o-w %s", dir)
	}
	if err != nil {
		log.Error("cannot use the drop folder", "reason", err)
		return nil
	}
	for _, path := range paths {
		binary, isSettings := strings.CutSuffix(path, settingsSuffix)
		if isSettings && slices.Contains(paths, binary) {
			continue
		}
		gift, err := examine(path)
		if i := slices.IndexFunc(gifts, func(other Gift) bool { return other.Name == gift.Name }); err == nil && i >= 0 {
			err = fmt.Errorf("%s is the application %s already", gifts[i].Path, gift.Name)
		}
		if err != nil {
			log.Warn("skipped a file in the drop folder", "file", filepath.Base(path), "reason", err)
			continue
		}
		gifts = append(gifts, gift)
	}
	return gifts
}

func examine(path string) (Gift, error) {
	switch name := filepath.Base(path); {
	case strings.HasSuffix(name, settingsSuffix):
		return Gift{}, fmt.Errorf("there is no binary %s beside it", strings.TrimSuffix(name, settingsSuffix))
	case name[0] == '.' || slices.ContainsFunc(leftoverSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }):
		return Gift{}, errors.New("its name is that of a hidden, temporary or backup file")
	}
	file, err := executable.Open(path)
	if err != nil {
		return Gift{}, err
	}
	defer file.Close()
	if file.BeingWritten() {
		return Gift{}, fmt.Errorf("%s is still being written", path)
	}
	settings, err := loadSettings(path + settingsSuffix)
	if err != nil {
		return Gift{}, err
	}
	settings.App.Binary = path
	if err := settings.Complete(); err != nil {
		return Gift{}, fmt.Errorf("%s%s: %w", path, settingsSuffix, err)
	}
	return GiftOf(settings), nil
}

func loadSettings(path string) (config.Config, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return config.Default(), nil
	}
	settings, err := config.Load(path)
	if err != nil {
		return settings, err
	}
	for _, s := range settings.Local {
		if s.Source == config.FromFile && (!strings.HasPrefix(s.Key, "app.") || s.Key == "app.binary") {
			return settings, fmt.Errorf("%s sets %s; it can hold only the keys of [app], other than binary", path, s.Key)
		}
	}
	return settings, nil
}
