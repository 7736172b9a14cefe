package reliability

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/client"
	"github.com/hostd/hostd/internal/hosttest"
	"github.com/hostd/hostd/internal/torture"
)

func TestADamagedFolderIsRefusedWithWhatToDoAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, dummyPath(t))
	installed, err := torture.Plugin{ID: "acme.a", Version: 1, Parts: []string{torture.Agent()}}.Install(t.Context(), h.Client)
	check(t, err)
	h.Stop()
	// The second run leaves its commits in a write-ahead log.
	const log, mark = "journal/00001.mem", "journal/MARK"
	stopped, err := os.ReadFile(filepath.Join(h.Data, mark))
	check(t, err)
	h.Start()
	h.Must("POST", client.Models, object{"code": "kept", "title": "A model"}, nil)
	hosttest.Await(t, "the mark to move", func() bool {
		now, err := os.ReadFile(filepath.Join(h.Data, mark))
		return err == nil && !bytes.Equal(now, stopped)
	})
	h.Kill()
	check(t, os.Truncate(filepath.Join(h.Data, log), 1<<20)) // The rest is zeros.
	check(t, os.Remove(filepath.Join(h.Data, "journal", "BALLAST")))
	tables, _ := filepath.Glob(filepath.Join(h.Data, "journal", "*.sst"))
	table := filepath.Join("journal", filepath.Base(tables[0]))
	flip := func(path string) error {
		content, err := os.ReadFile(path)
		check(t, err)
		content[40] ^= 1
		return os.WriteFile(path, content, 0o600)
	}
	cut := func(size int64) func(string) error {
		return func(path string) error { return os.Truncate(path, size) }
	}
	for _, c := range []struct {
		file          string
		damage        func(string) error
		command, want string
	}{
		{"secret.key", os.Remove, "serve", "put it back"},
		{"secret.key", func(path string) error { return os.WriteFile(path, []byte(strings.Repeat("ab", 32)), 0o600) }, "serve", "sealed under another key"},
		{"journal", os.RemoveAll, "serve", "its journal is now empty"},
		{"journal/MANIFEST", os.Remove, "serve", "has lost its file MANIFEST"},
		{table, os.Remove, "serve", "hostd restore"},
		{table, flip, "doctor", "is damaged; check the disk"},
		{table, flip, "serve", "is damaged; check the disk"},
		{table, cut(100), "serve", "is damaged; check the disk"},
		{"journal/MANIFEST", cut(0), "serve", "hostd restore"},
		{"journal/MANIFEST", cut(16), "serve", "MANIFEST is damaged"},
		{log, os.Remove, "serve", "has lost commits"},
		{log, cut(0), "serve", "has lost commits"},
		{log, cut(60), "serve", "has lost commits"},
		{log, flip, "serve", "has lost commits"},
		{mark, cut(0), "serve", "remove that file"},
	} {
		data := filepath.Join(t.TempDir(), "data")
		check(t, os.CopyFS(data, os.DirFS(h.Data)))
		check(t, c.damage(filepath.Join(data, c.file)))
		for range 2 {
			command := exec.CommandContext(t.Context(), h.Program, c.command, "--data", data)
			command.Env = []string{"HOSTD_LISTEN=127.0.0.1:0"}
			if output, err := command.CombinedOutput(); err == nil || !strings.Contains(string(output), c.want) {
				t.Errorf("%s: want %q, got %s", c.file, c.want, output)
			}
		}
		for _, kept := range []string{table, filepath.Join("artifacts", installed.ID)} {
			if _, err := os.Stat(filepath.Join(data, kept)); err != nil && !strings.HasPrefix(kept, c.file) {
				t.Errorf("with %s damaged, %s went too", c.file, kept)
			}
		}
	}

	// The way out that the refusal names.
	check(t, errors.Join(os.Remove(filepath.Join(h.Data, log)), os.Remove(filepath.Join(h.Data, mark))))
	h.Start()
	h.Must("GET", installed.Path("/contribution-authorizations"), nil, nil)
}
