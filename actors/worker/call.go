package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/hostd/hostd/actors"
	"github.com/hostd/hostd/internal/fault"
	"github.com/hostd/hostd/sdk/protocol"
)

// Call says where a request goes and what it may do.
type Call struct {
	Key Key
	// Class is "veto", "observe", "deliver" or "answer". Each has its own share of the lane.
	Class   string
	Timeout time.Duration
	// Data serves the worker's reads during the call. If it is nil they are refused.
	Data DataReader
}

// maxDeadStarts bounds how often one call moves on from a process that it finds dead.
const maxDeadStarts = 3

// deliverPatience is how long a batch waits for the lane.
const deliverPatience = 10 * time.Second

// Hook runs one hook, and sets the deadline in params. Its timeout covers the
// lane, for which it waits half of it at most, a start and the call.
//
// It fails with fault.Overloaded if it never got room, with one of the
// fault.Worker codes if the plugin is to blame, with fault.TooLarge if params do
// not fit in a frame, and with ctx's error if the caller left first, which
// costs the process nothing.
func (p *Pool) Hook(ctx context.Context, call Call, params *protocol.HookParams) (protocol.HookResult, error) {
	var result protocol.HookResult
	err := p.ask(ctx, call, params.InvocationID, func(ctx context.Context, process *process) (verdict, error) {
		params.DeadlineUnixMS = deadline(ctx)
		v, err := process.call(ctx, protocol.MethodHook, params, &result)
		switch {
		case err != nil:
			return v, err
		case result.Decision == protocol.DecisionDeny:
			result.Classification = process.clean(result.Classification)
		case result.Decision != protocol.DecisionContinue:
			return v, process.misspoke(fmt.Sprintf(`gave the decision %.64q, which is not "continue" or "deny"`, process.clean(result.Decision)))
		}
		return v, nil
	})
	if err != nil {
		return protocol.HookResult{}, err
	}
	return result, nil
}

// Answer asks an agent for its reply, in which the plugin's secrets are masked.
// Its timeout and errors are as for [Pool.Hook].
func (p *Pool) Answer(ctx context.Context, call Call, params *protocol.AnswerParams) (protocol.Reply, error) {
	var reply protocol.Reply
	err := p.ask(ctx, call, params.InvocationID, func(ctx context.Context, process *process) (verdict, error) {
		params.DeadlineUnixMS = deadline(ctx)
		v, err := process.call(ctx, protocol.MethodAnswer, params, &reply)
		if err == nil {
			reply.Text = process.mask.Replace(reply.Text)
		}
		return v, err
	})
	if err != nil {
		return protocol.Reply{}, err
	}
	return reply, nil
}

// ask makes a request that someone is waiting for. A process that misses the
// deadline is given up on only if it has answered nothing else meanwhile.
func (p *Pool) ask(ctx context.Context, call Call, invocationID string, request func(context.Context, *process) (verdict, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, call.Timeout, errDeadline)
	defer cancel()
	// Under overload a call that got its turn just before its deadline would only waste it.
	permit, err := p.admit(ctx, call, call.Timeout/2)
	if err != nil {
		return err
	}
	defer permit.Release()
	return p.with(ctx, call.Key, func(process *process) (verdict, error) {
		if call.Data != nil {
			defer process.reads.open(&scope{ctx: ctx, data: call.Data, invocationID: invocationID})()
		}
		replies := process.conn.Replies()
		v, err := request(ctx, process)
		if errors.Is(err, fault.WorkerTimeout) && process.conn.Replies() == replies {
			return stuck, err
		}
		return v, err
	})
}

// Deliver sends one batch, and sets the deadline in params. It waits at most ten
// seconds for the lane and ten for a start; only then does its timeout begin. A
// process that misses it is killed. Errors are as for [Pool.Hook].
//
// Every result has a valid outcome, but its claim is unchecked and some may be
// missing. maxBatches is how many batches the worker takes at once, from 1 to 16.
func (p *Pool) Deliver(ctx context.Context, call Call, params *protocol.DeliverParams) (results []protocol.Result, maxBatches int, err error) {
	maxBatches = 1
	permit, err := p.admit(ctx, call, deliverPatience)
	if err != nil {
		return nil, maxBatches, err
	}
	defer permit.Release()

	reply := protocol.DeliverResult{Results: make([]protocol.Result, 0, len(params.Deliveries))}
	starting, cancel := context.WithTimeoutCause(ctx, p.startTimeout, errNoStart)
	defer cancel()
	err = p.with(starting, call.Key, func(process *process) (verdict, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, call.Timeout, errDeadline)
		defer cancel()
		if call.Data != nil {
			defer process.reads.open(&scope{ctx: ctx, data: call.Data, deliveries: params.Deliveries})()
		}
		maxBatches, params.DeadlineUnixMS = process.maxBatches, deadline(ctx)
		v, err := process.call(ctx, protocol.MethodDeliver, params, &reply)
		if errors.Is(err, fault.WorkerTimeout) {
			process.kill(errOverran)
			return stuck, err
		} else if err != nil {
			return v, err
		}
		return v, process.review(reply.Results)
	})
	if err != nil {
		return nil, maxBatches, err
	}
	return reply.Results, maxBatches, nil
}

// review checks the outcomes of a batch and masks secrets in its errors.
func (p *process) review(results []protocol.Result) error {
	if len(results) == 0 {
		return p.misspoke(`answered deliver without "results", or with none`)
	}
	for i, result := range results {
		switch result.Outcome {
		case protocol.OutcomeAck, protocol.OutcomeFail, protocol.OutcomeRetry:
			results[i].Error = protocol.Diagnostic(p.mask.Replace(result.Error))
		default:
			return p.misspoke(fmt.Sprintf(`gave the outcome %.64q, which is not "ack", "fail" or "retry"`, p.clean(result.Outcome)))
		}
	}
	return nil
}

func (p *Pool) admit(ctx context.Context, call Call, patience time.Duration) (actors.Permit, error) {
	key := call.Key
	scope := actors.Share{Workspace: key.Workspace, Name: key.Installation, Class: call.Class, Limit: p.config.Limits.CallsPerScope}
	return p.calls.AcquireWithin(ctx, patience, scope, p.calls.Most(key.Workspace, ""), p.calls.Most(uuid.Nil, key.PluginID))
}

// with runs use on a started process of key's, which it waits for within ctx. If
// that process proves to have died before it saw the request, use runs again.
func (p *Pool) with(ctx context.Context, key Key, use func(*process) (verdict, error)) error {
	for alone, dead := false, 0; ; {
		process, err := p.lease(ctx, key, p.config.Source, alone)
		if err != nil && timedOut(ctx) {
			return noRoom(key)
		} else if err != nil {
			return err
		}
		v := unproven
		switch err = process.awaitStart(ctx); {
		case err != nil && ctx.Err() == nil && errors.Is(err, fault.WorkerStart):
			v = failed
		case err != nil:
		case process.single && process.taken.Swap(true):
			// Calls that came together could not know that it serves only one.
			process.release(unproven)
			alone = true
			continue
		default:
			v, err = use(process)
		}
		if errors.Is(err, protocol.ErrNotSent) {
			if dead++; dead < maxDeadStarts && !process.recalled() {
				process.release(failed)
				continue
			}
			v, err = failed, process.awaitCause(ctx)
		}
		process.release(v)
		return err
	}
}

// call makes one request, and says who is to blame if it fails. It passes
// protocol.ErrNotSent through.
func (p *process) call(ctx context.Context, method string, params, result any) (verdict, error) {
	err := p.conn.Call(ctx, method, params, result)
	switch {
	case err == nil:
		return answered, nil
	case errors.Is(err, protocol.ErrNotSent):
		return failed, err
	case errors.Is(err, protocol.ErrTooLarge):
		return unproven, fault.TooLarge.New("the %s request for %s cannot be sent: %w", method, p.key.PluginID, err)
	case errors.Is(err, protocol.ErrClosed):
		return failed, p.awaitCause(ctx)
	}
	// A worker that gives up at the deadline can be quicker than our own timer.
	if limit, _ := ctx.Deadline(); !time.Now().Before(limit) {
		<-ctx.Done()
	}
	if errors.Is(context.Cause(ctx), errDeadline) {
		return unproven, fault.WorkerTimeout.New("the worker of %s did not answer %s by its deadline", p.key.PluginID, method)
	} else if ctx.Err() != nil {
		return unproven, ctx.Err()
	}
	return answered, p.misspoke(p.describeReply(method, err))
}

// deadline rounds up, so that a worker never gives up while the host still waits.
func deadline(ctx context.Context) int64 {
	limit, _ := ctx.Deadline()
	return limit.UnixMilli() + 1
}
