package persistence

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// A mapping is where Badger has a write-ahead log in memory. Badger has no options
// for what follows, so the mapping is found by its file. It is all only advice,
// which changes no byte, and the log is as safe if it cannot be given.
type mapping struct{ start, end uintptr }

func findMapping(path string) (m mapping) {
	mappings, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mappings)) {
		if strings.HasSuffix(line, " "+path+"\n") {
			_, _ = fmt.Sscanf(line, "%x-%x", &m.start, &m.end)
		}
	}
	return m
}

// useSmallPages turns off read-ahead. With it, recent kernels back the mapping with
// large folios, and a sync writes the whole folio: hundreds of KiB for a commit
// of two, in three times the time.
func (m mapping) useSmallPages() { m.advise(0, int(m.end-m.start), unix.MADV_RANDOM) }

// dirty has the next sync write a part of the file, which begins at a page.
func (m mapping) dirty(offset, size int) { m.advise(offset, size, unix.MADV_POPULATE_WRITE) }

// unmap takes all pages out of the page tables, and leaves them in the file's cache. That
// interrupts the other cores once, where a sync would do so to write-protect each page.
// The log must be the one that Badger is writing: any other may have lost its addresses.
func (m mapping) unmap() { m.advise(0, int(m.end-m.start), unix.MADV_DONTNEED) }

func (m mapping) advise(offset, size int, advice uintptr) {
	if start := m.start + uintptr(offset); m.start != 0 && start+uintptr(size) <= m.end {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, uintptr(size), advice)
	}
}
