package reliability

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// systemCall is one call that succeeded, as `strace -f -y` shows it.
type systemCall struct {
	name, arguments, result string
	// began and ended are line numbers. They differ if another thread's call came between.
	began, ended int
}

var (
	callLine = regexp.MustCompile(`^(\w+)\((.*)\) += (.*)$`)
	// A descriptor is followed by its file. In a call that ends in "at", a name follows that.
	descriptorFile = regexp.MustCompile(`^\w+<(.*?)>`)
	relativeName   = regexp.MustCompile(`\w+<(.*?)>, "(.*?)"`)
)

// parseTrace returns the calls in the order that is safe to judge them in: a
// write counts from when it began, and anything else from when it had ended.
func parseTrace(trace string) (calls []systemCall) {
	type start struct {
		text string
		line int
	}
	unfinished := map[string]start{}
	for n, line := range strings.Split(trace, "\n") {
		thread, text, _ := strings.Cut(line, " ")
		text, began := strings.TrimSpace(text), n
		if head, cut := strings.CutSuffix(text, "<unfinished ...>"); cut {
			unfinished[thread] = start{head, n}
			continue
		}
		if _, tail, resumed := strings.Cut(text, " resumed>"); resumed {
			text, began = unfinished[thread].text+tail, unfinished[thread].line
		}
		if parts := callLine.FindStringSubmatch(text); parts != nil && !strings.ContainsAny(parts[3][:1], "-?") {
			calls = append(calls, systemCall{parts[1], parts[2], parts[3], began, n})
		}
	}
	moment := func(c systemCall) int {
		if c.name == "write" {
			return c.began
		}
		return c.ended
	}
	slices.SortFunc(calls, func(a, b systemCall) int { return cmp.Compare(moment(a), moment(b)) })
	return calls
}

func fileOf(descriptor string) string {
	if match := descriptorFile.FindStringSubmatch(descriptor); match != nil {
		return match[1]
	}
	return ""
}

func (c systemCall) paths() (paths []string) {
	for _, match := range relativeName.FindAllStringSubmatch(c.arguments, -1) {
		if !filepath.IsAbs(match[2]) {
			match[2] = filepath.Join(match[1], match[2])
		}
		paths = append(paths, match[2])
	}
	return paths
}

func (c systemCall) has(text string) bool { return strings.Contains(c.arguments, text) }

// powerCut follows what a power cut would undo on a file system that keeps only what POSIX promises.
type powerCut struct {
	data string
	// contents and entries hold the files whose bytes, and whose names in their folders, are not synced, and since when.
	contents, entries map[string]int
	// mapped holds files by address, and synchronous those that were opened so that each write syncs.
	mapped      map[string]string
	synchronous map[string]bool

	// log is the newest write-ahead log, and committed is when its latest finished sync began.
	log       string
	committed int
	// requests holds, by socket, when the last of a write request was read. Cause is
	// when the latest such request, or a worker's publication, was.
	requests map[string]int
	cause    int
	// quiet is set from a request that starts no further work, and answered from its answer.
	quiet, answered bool

	acknowledgements, sends int
	faults                  []string
}

// judgeTrace finds all that hostd let out of the process while a power cut could still undo it.
func judgeTrace(calls []systemCall, data string) *powerCut {
	p := &powerCut{
		data: data, contents: map[string]int{}, entries: map[string]int{},
		mapped: map[string]string{}, synchronous: map[string]bool{}, requests: map[string]int{},
	}
	for _, c := range calls {
		p.followFiles(c)
		p.followTraffic(c)
	}
	return p
}

func (p *powerCut) fault(c systemCall, format string, args ...any) {
	p.faults = append(p.faults, fmt.Sprintf("line %d, %s(%.90s): %s", c.began+1, c.name, c.arguments, fmt.Sprintf(format, args...)))
}

func (p *powerCut) followFiles(c systemCall) {
	switch file := fileOf(c.arguments); c.name {
	case "openat":
		file = fileOf(c.result)
		p.synchronous[file] = p.synchronous[file] || c.has("O_DSYNC") || c.has("O_SYNC")
		if c.has("O_CREAT") {
			p.noteCreated(file, c.ended)
		}
	case "mkdirat":
		p.entries[c.paths()[0]] = c.ended
	case "write", "pwrite64":
		if filepath.Base(file) == "MANIFEST" {
			p.expectSynced(c, func(path string) bool { return filepath.Ext(path) == ".sst" })
		}
		if !p.synchronous[file] {
			p.contents[file] = c.ended
		}
	case "renameat", "renameat2":
		from, to := c.paths()[0], c.paths()[1]
		delete(p.entries, from)
		p.expectSynced(c, func(path string) bool { return path == from || strings.HasPrefix(path, from+"/") })
		p.entries[to] = c.ended
	case "unlinkat":
		delete(p.entries, c.paths()[0])
		delete(p.contents, c.paths()[0])
	case "mmap":
		p.mapped[c.result] = fileOf(strings.Split(c.arguments, ", ")[4])
	case "fsync", "fdatasync":
		maps.DeleteFunc(p.contents, func(path string, since int) bool { return path == file && since < c.began })
		maps.DeleteFunc(p.entries, func(path string, since int) bool { return filepath.Dir(path) == file && since < c.began })
		if file == p.log {
			if p.committed = c.began; p.quiet && p.answered {
				p.fault(c, "a commit came after its answer")
			}
			p.expectSynced(c, func(path string) bool { return !strings.Contains(path, "/journal/") })
		}
	case "msync":
		if address, _, _ := strings.Cut(c.arguments, ","); c.has("MS_SYNC") {
			delete(p.contents, p.mapped[address])
		}
	}
}

func (p *powerCut) noteCreated(file string, when int) {
	if filepath.Ext(file) == ".mem" {
		p.log = file
	}
	if filepath.Ext(file) == ".sst" {
		// Badger fills a table through a mapping, and leaves its name to the file system: see docs/reliability.md.
		p.contents[file] = when
	} else {
		p.entries[file] = when
	}
}

// markHeader is on each request that changes something. Its value is "quiet" if no further work follows.
const markHeader = "Test-Write"

func (p *powerCut) followTraffic(c systemCall) {
	socket := fileOf(c.arguments)
	switch asked, marked := p.requests[socket]; {
	case c.name == "read" && (marked || c.has(markHeader)):
		p.requests[socket], p.cause = c.ended, c.ended
		if !marked {
			p.quiet, p.answered = c.has(markHeader+": quiet"), false
		}
	case c.name == "read" && c.has(`\"publish\"`):
		p.cause = c.ended
	case c.name != "write":
	case c.has(`"hostd ready on `):
		p.expectCommitted(c, 0)
	case marked && c.has(`"HTTP/1.1 2`):
		delete(p.requests, socket)
		p.acknowledgements++
		p.answered = true
		p.expectCommitted(c, asked)
	case c.has(`\"method\":\"deliver\"`), c.has(`"POST /`):
		p.sends++
		p.expectCommitted(c, p.cause)
	}
}

func (p *powerCut) expectCommitted(c systemCall, since int) {
	if p.committed <= since {
		p.fault(c, "the log has not been synced since line %d", since+1)
	}
	// Badger writes its tables in the background, and keeps the log until its manifest lists them.
	// The mark is written in the background too, and the one before it stays true.
	p.expectSynced(c, func(path string) bool {
		return filepath.Ext(path) != ".sst" && filepath.Base(path) != "MANIFEST" && !strings.Contains(filepath.Base(path), "MARK")
	})
}

func (p *powerCut) expectSynced(c systemCall, matters func(path string) bool) {
	for what, paths := range map[string]map[string]int{"content": p.contents, "folder": p.entries} {
		for path := range paths {
			disposable := strings.HasPrefix(path, p.data+"/scratch") || slices.Contains([]string{"LOCK", "BALLAST"}, filepath.Base(path))
			if strings.HasPrefix(path, p.data) && !disposable && matters(path) {
				p.fault(c, "the %s of %s is not synced", what, path)
				delete(paths, path)
			}
		}
	}
}
