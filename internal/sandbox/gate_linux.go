//go:build amd64 || arm64

package sandbox

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// question is struct seccomp_notif: a system call that waits for hostd's word.
type question struct {
	id     uint64
	thread uint32
	_      uint32
	call   uint32
	_      uint32
	_      uint64
	args   [6]uint64
}

// integer returns an argument that the kernel reads as a C int.
func (q question) integer(index int) int { return int(int32(q.args[index])) }

// answer is struct seccomp_notif_resp.
type answer struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// gate judges the calls of one worker that a filter cannot judge alone. It lets
// a call go on only for what is in its registers, which cannot change meanwhile.
type gate struct {
	listener int
	group    int
	scratch  string // a real path
	limit    int
	tasks    int // as last counted, plus those allowed since
	// nextCount is the earliest time for the next count.
	nextCount time.Time
}

// serve answers until the worker's last process is gone.
func (g *gate) serve() {
	defer func() { _ = unix.Close(g.listener) }() // Calls put to a closed gate fail.
	for {
		ready := []unix.PollFd{{Fd: int32(g.listener), Events: unix.POLLIN}}
		_, err := unix.Poll(ready, -1)
		if ready[0].Revents&unix.POLLHUP != 0 || err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		var q question
		if ready[0].Revents&unix.POLLIN == 0 || !ioctl(g.listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &q) {
			continue
		}
		a := answer{id: q.id}
		if errno, proceed := g.judge(q); errno != 0 {
			a.errno = -int32(errno)
		} else if proceed {
			a.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		ioctl(g.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &a)
	}
}

// judge returns the error that refuses a call, or whether the kernel has yet to carry it out.
func (g *gate) judge(q question) (errno unix.Errno, proceed bool) {
	switch {
	case slices.Contains(legacyForkCalls, q.call) || q.call == unix.SYS_CLONE:
		return g.admitTask(), true
	case slices.Contains(signalCalls, q.call):
		return g.admitSignal(q.integer(0)), true
	case q.call == unix.SYS_RT_SIGACTION:
		g.restartAfterChildSignal(q)
		return 0, true
	case g.changeMetadata(q) != nil:
		return unix.EPERM, false // The cause would tell of files that the worker may not see.
	}
	return 0, false
}

// The next count comes no sooner than so many times the length of the last, so
// that a worker that keeps forking at its limit slows itself and not hostd.
const refusedRest, admittedRest = 100, 5

// admitTask hears of every start but of no exit, so it counts afresh at the limit.
func (g *gate) admitTask() unix.Errno {
	if g.tasks >= g.limit {
		time.Sleep(time.Until(g.nextCount))
		began := time.Now()
		g.tasks = measure(g.group).tasks
		took := time.Since(began)
		if g.tasks == 0 || g.tasks >= g.limit { // Zero is a failed count: the caller exists.
			g.tasks, g.nextCount = g.limit, time.Now().Add(min(refusedRest*took, time.Second))
			return unix.EAGAIN
		}
		g.nextCount = time.Now().Add(admittedRest * took)
	}
	g.tasks++
	return 0
}

// admitSignal keeps signals inside the group, which Landlock does only from Linux 6.12.
func (g *gate) admitSignal(target int) unix.Errno {
	if target == 0 || target == -g.group {
		return 0
	}
	if target < 0 {
		return unix.EPERM
	}
	switch group, err := unix.Getpgid(target); {
	case err != nil:
		return unix.ESRCH
	case group != g.group:
		return unix.EPERM
	}
	return 0
}

// restartAfterChildSignal adds SA_RESTART to a SIGCHLD handler being installed.
//
// A signal interrupts a call that waits at the gate. Nothing expects EINTR from
// fork, so without the flag dash gives up on a pipeline whose first command
// ends early. If this fails, only the worker is the worse for it.
func (g *gate) restartAfterChildSignal(q question) {
	const flagsOffset, saRestart = 8, 0x10000000 // in the kernel's struct sigaction
	if q.args[1] == 0 {
		return
	}
	memory, err := g.memoryOf(q)
	if err != nil {
		return
	}
	defer closeAll(memory)
	flags, address := make([]byte, 8), int64(q.args[1])+flagsOffset
	if _, err := memory.ReadAt(flags, address); err == nil {
		binary.NativeEndian.PutUint64(flags, binary.NativeEndian.Uint64(flags)|saRestart)
		_, _ = memory.WriteAt(flags, address)
	}
}

// memoryOf opens the memory of the process that asks.
func (g *gate) memoryOf(q question) (*os.File, error) {
	memory, err := os.OpenFile(procPath(int(q.thread))+"/mem", os.O_RDWR, 0)
	// While the question stands, the thread id cannot have passed to another process.
	if err == nil && !ioctl(g.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &q.id) {
		closeAll(memory)
		return nil, unix.ESRCH
	}
	return memory, err
}

// ioctl reports false if the call in question has been withdrawn.
func ioctl[T any](listener int, request uintptr, argument *T) bool {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), request, uintptr(unsafe.Pointer(argument)))
		if errno != unix.EINTR {
			return errno == 0
		}
	}
}
