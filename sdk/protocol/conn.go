package protocol

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Conn is JSON-RPC 2.0 in both directions, one object a line. Its methods are
// safe for concurrent use, and none waits past its context for a peer that has
// stopped reading.
type Conn struct {
	reader  reader
	writer  writer
	replies atomic.Uint64
	serving atomic.Int64 // requests that await Reply

	mu      sync.Mutex
	lastID  int64
	pending map[int64]*call // nil once Serve has returned
}

// call is a request in flight. Whoever takes it from Conn.pending settles it.
type call struct {
	result any
	done   chan error
}

// Request is a call or notification from the peer.
type Request struct {
	// ID is nil for a notification. Any other request needs one [Conn.Reply].
	ID     jsontext.Value
	Method string
	// Params is valid only until the function given to [Conn.Serve] returns.
	// Read it with [Request.Decode], which also finishes checking its frame.
	Params jsontext.Value

	// guessedFrom is the frame's line, if that has not been checked.
	guessedFrom []byte
}

var (
	calls   = sync.Pool{New: func() any { return &call{done: make(chan error, 1)} }}
	buffers = sync.Pool{New: func() any { return new([]byte) }}
)

// NewConn returns a connection that replies start to reach once [Conn.Serve]
// runs. The file out must be non-blocking, as those of os.Pipe are. Closing in
// and out is left to the caller, and is how to end the connection.
func NewConn(in io.Reader, out *os.File) (*Conn, error) {
	raw, err := out.SyscallConn()
	if err != nil {
		return nil, err
	}
	return &Conn{
		reader:  reader{in: bufio.NewReaderSize(in, 32<<10)},
		writer:  writer{out: out, raw: raw},
		pending: map[int64]*call{},
	}, nil
}

// Serve reads frames until the input ends, when it returns nil, or holds a line
// that is not a frame, when it returns a [*FrameError]. Either way the calls in
// flight then fail. Nothing is read while handle runs, so handle should pass
// slow work to another goroutine.
func (c *Conn) Serve(handle func(Request)) error {
	defer c.abandon()
	for {
		f, err := c.reader.next()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, os.ErrClosed):
			return nil
		case err != nil:
			return err
		case f.method == nil:
			err = c.settle(f)
		default:
			err = c.dispatch(f, handle)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Conn) dispatch(f frame, handle func(Request)) error {
	method, err := jsontext.AppendUnquote(make([]byte, 0, 16), f.method)
	if err != nil {
		return &FrameError{Reason: "has a method that is not a string", Line: string(f.line)}
	}
	if f.id != nil {
		c.serving.Add(1)
		c.reader.waste = 0
	} else {
		defer c.reader.wasted(f.line)
	}
	request := Request{ID: bytes.Clone(f.id), Method: string(method), Params: f.params}
	if f.guessed {
		request.guessedFrom = f.line
	}
	handle(request)
	return nil
}

// settle hands a reply to its call. A reply that comes too late is dropped.
func (c *Conn) settle(f frame) error {
	id, err := strconv.ParseInt(string(f.id), 10, 64)
	if err != nil {
		return &FrameError{Reason: "does not repeat its request's id, which is an integer", Line: string(f.line)}
	}
	c.replies.Add(1)
	call := c.take(id)
	if call == nil {
		c.reader.wasted(f.line)
		return nil
	}
	c.reader.waste = 0
	failure := decodeReply(f, call.result)
	if failure != nil && f.guessed {
		if f, err = c.reader.parse(f.line); err != nil {
			call.done <- ErrClosed
			return err
		}
		failure = decodeReply(f, call.result)
	}
	call.done <- failure
	return nil
}

func decodeReply(f frame, result any) error {
	switch {
	case f.failure != nil:
		failure := new(Error)
		if json.Unmarshal(f.failure, failure) != nil {
			failure.Message = string(f.failure)
		}
		return failure
	case f.result == nil:
		return errors.New("the reply has no result")
	default:
		return json.Unmarshal(f.result, result)
	}
}

func (c *Conn) take(id int64) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	call := c.pending[id]
	delete(c.pending, id)
	return call
}

func (c *Conn) abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.pending {
		call.done <- ErrClosed
	}
	c.pending = nil
}

// Call sends a request and decodes its reply into result. An error reply is an
// [*Error]. If ctx ends first, the peer is sent cancel and ctx's error returned.
func (c *Conn) Call(ctx context.Context, method string, params, result any) error {
	call := calls.Get().(*call)
	call.result = result
	defer func() {
		call.result = nil
		calls.Put(call)
	}()

	c.mu.Lock()
	if c.pending == nil {
		c.mu.Unlock()
		return ErrNotSent
	}
	c.lastID++
	id, alone := c.lastID, len(c.pending) == 0
	c.pending[id] = call
	c.mu.Unlock()

	end, err := c.send(ctx, alone, params, func(b []byte) []byte {
		b = appendInt(b, `,"id":`, id)
		return append(appendString(b, `,"method":`, method), `,"params":`...)
	})
	if err != nil {
		if c.take(id) == nil {
			<-call.done // settled meanwhile; emptied only for reuse
		}
		return err
	}
	select {
	case err = <-call.done:
	case <-ctx.Done():
		if c.take(id) != nil {
			c.cancel(ctx, id)
			return ctx.Err()
		}
		err = <-call.done
	}
	if errors.Is(err, ErrClosed) && !c.writer.seen(end) {
		return ErrNotSent
	}
	return err
}

// cancel is a courtesy: since ctx has ended, a full queue drops it at once.
func (c *Conn) cancel(ctx context.Context, id int64) {
	params := CancelParams{ID: strconv.AppendInt(nil, id, 10)}
	_, _ = c.send(ctx, true, params, func(b []byte) []byte {
		return append(appendString(b, `,"method":`, MethodCancel), `,"params":`...)
	})
}

// Reply answers a request with failure if that is set, else with result. A
// result that cannot be sent, for its size say, becomes an error reply. Reply
// waits while the peer is a megabyte behind, and gives up when ctx ends or the
// peer has gone.
func (c *Conn) Reply(ctx context.Context, id jsontext.Value, result any, failure error) {
	alone := c.serving.Add(-1) == 0
	reply := func(member string, value any) error {
		_, err := c.send(ctx, alone, value, func(b []byte) []byte {
			return append(appendRaw(b, `,"id":`, id), member...)
		})
		return err
	}
	if failure == nil {
		if failure = reply(`,"result":`, result); failure == nil {
			return
		}
	}
	code := CodeFailed
	if coded, ok := errors.AsType[*Error](failure); ok {
		code = coded.Code
	}
	_ = reply(`,"error":`, Error{Code: code, Message: Diagnostic(failure.Error())})
}

// send writes a frame that has the members that head appends, and then value.
func (c *Conn) send(ctx context.Context, alone bool, value any, head func([]byte) []byte) (int64, error) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	b, err := appendValue(head(append((*buffer)[:0], `{"jsonrpc":"2.0"`...)), value)
	if err != nil {
		return 0, err
	}
	b = append(b, "}\n"...)
	*buffer = b
	if size := len(*buffer) - 1; size > MaxFrame {
		return 0, fmt.Errorf("%w: it has %d bytes", ErrTooLarge, size)
	}
	return c.writer.send(ctx, *buffer, alone)
}

// Flush waits until every frame sent so far is in the pipe, or the peer has gone.
func (c *Conn) Flush(ctx context.Context) error { return c.writer.drain(ctx) }

// Drained reports whether the next frame will take a system call. Only the function given to [Conn.Serve] may ask.
func (c *Conn) Drained() bool { return c.reader.in.Buffered() == 0 }

// Replies counts the replies read so far, late ones too. While it rises, the
// peer is alive.
func (c *Conn) Replies() uint64 { return c.replies.Load() }

// Decode reads the request's params into v. Its error suits [Conn.Reply].
func (r Request) Decode(v any) error {
	err := json.Unmarshal(r.Params, v)
	if err != nil && r.guessedFrom != nil {
		if f, ok := new(reader).split(r.guessedFrom); ok {
			err = json.Unmarshal(f.params, v)
		}
	}
	if err != nil {
		return &Error{Code: CodeInvalidParams, Message: fmt.Sprintf("the params of %s: %v", r.Method, err)}
	}
	return nil
}

// Unknown returns the error that answers a method the receiver does not have.
func (r Request) Unknown() error {
	return &Error{Code: CodeMethodNotFound, Message: fmt.Sprintf("%s has no method %.64q here", Version, r.Method)}
}
