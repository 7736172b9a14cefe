package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/hostd/hostd/sdk/protocol"
)

// Serve runs the plugin on in and out. When in ends it cancels the handlers
// that are running, waits for them and returns. Most plugins want [Main].
func Serve(in io.Reader, out *os.File, setup Setup) error {
	conn, err := protocol.NewConn(in, out)
	if err != nil {
		return err
	}
	s := &server{conn: conn, setup: setup, jobs: make(chan func()), running: map[string]*callContext{}}
	err = conn.Serve(s.handle)
	s.mu.Lock()
	for _, ctx := range s.running {
		ctx.cancel()
	}
	s.mu.Unlock()
	close(s.jobs)
	s.runners.Wait()
	return errors.Join(err, conn.Flush(context.Background()))
}

// stride is how many requests are read before their handlers get a turn.
const stride = 8

// largestBatch is the most deliveries that a host puts in one call.
const largestBatch = 32

type server struct {
	conn    *protocol.Conn
	setup   Setup
	plugin  *Plugin // nil until initialize has succeeded
	jobs    chan func()
	runners sync.WaitGroup
	started int

	mu      sync.Mutex
	running map[string]*callContext // by request id
}

func (s *server) handle(request protocol.Request) {
	if request.ID == nil {
		s.notice(request)
	} else if err := s.accept(request); err != nil {
		s.conn.Reply(context.Background(), request.ID, nil, err)
	}
}

// notice acts on cancel. Other notifications are for later versions of the SDK.
func (s *server) notice(request protocol.Request) {
	var params protocol.CancelParams
	if request.Method == protocol.MethodCancel && request.Decode(&params) == nil {
		s.release(params.ID)
	}
}

// accept sees to it that the request is answered, unless it returns an error.
func (s *server) accept(request protocol.Request) error {
	plugin := s.plugin
	if plugin == nil && request.Method != protocol.MethodInitialize {
		return errors.New("initialize must come first")
	}
	switch request.Method {
	case protocol.MethodInitialize:
		return s.initialize(request)
	case protocol.MethodHook:
		var params protocol.HookParams
		if err := request.Decode(&params); err != nil {
			return err
		}
		s.start(request.ID, params.DeadlineUnixMS, func(ctx context.Context) (any, error) {
			return plugin.hook(ctx, s.conn, &params)
		})
	case protocol.MethodDeliver:
		guess := min(bytes.Count(request.Params, []byte(`{"claim":`)), largestBatch)
		params := protocol.DeliverParams{Deliveries: make([]protocol.Delivery, 0, guess)}
		if err := request.Decode(&params); err != nil {
			return err
		}
		s.start(request.ID, params.DeadlineUnixMS, func(ctx context.Context) (any, error) {
			return plugin.deliver(ctx, s.conn, &params)
		})
	case protocol.MethodAnswer:
		var params protocol.AnswerParams
		if err := request.Decode(&params); err != nil {
			return err
		}
		s.start(request.ID, params.DeadlineUnixMS, func(ctx context.Context) (any, error) {
			return plugin.answer(ctx, s.conn, &params)
		})
	default:
		return request.Unknown()
	}
	return nil
}

func (s *server) initialize(request protocol.Request) error {
	var params protocol.InitializeParams
	if err := request.Decode(&params); err != nil {
		return err
	}
	if params.Protocol != protocol.Version {
		return fmt.Errorf("the host speaks %q and this plugin %q", params.Protocol, protocol.Version)
	}
	plugin := newPlugin(&params)
	if err := contain(func() error { return s.setup(plugin) }); err != nil {
		return err
	}
	s.plugin = plugin
	result := protocol.InitializeResult{Protocol: protocol.Version, MaxBatches: plugin.MaxBatches}
	s.conn.Reply(context.Background(), request.ID, result, nil)
	return nil
}

// start answers a request on another goroutine. Goroutines are reused, since a
// new one would grow its stack again for every call.
func (s *server) start(id []byte, deadlineUnixMS int64, answer func(context.Context) (any, error)) {
	ctx := &callContext{deadline: time.UnixMilli(deadlineUnixMS)}
	s.mu.Lock()
	s.running[string(id)] = ctx
	s.mu.Unlock()
	job := func() {
		result, err := answer(ctx)
		s.conn.Reply(context.Background(), id, result, err)
		s.release(id)
	}
	select {
	case s.jobs <- job:
	default:
		s.runners.Go(func() {
			job()
			for job := range s.jobs {
				job()
			}
		})
	}
	// On one core no handler runs until reading stops, and the host would sit idle meanwhile.
	if s.started++; s.started%stride == 0 || s.conn.Drained() {
		runtime.Gosched()
	}
}

// release ends the context of a request, if it is still running.
func (s *server) release(id []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx, ok := s.running[string(id)]; ok {
		ctx.cancel()
		delete(s.running, string(id))
	}
}
