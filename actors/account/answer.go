package account

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hostd/hostd/actors"
	"github.com/hostd/hostd/actors/agent"
	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/internal/fault"
)

const (
	// typingDelay spares a quick reply the calls, and typingPeriod renews the sign before platforms drop it.
	typingDelay  = 250 * time.Millisecond
	typingPeriod = 4 * time.Second
)

var agentBackoff = actors.Backoff{First: 250 * time.Millisecond, Max: 5 * time.Second}

// answer returns the agent's reply or, if none can be had, its apology. Its error is that the run has ended.
func (t *turn) answer(ctx context.Context) (*contract.Outgoing, error) {
	said := t.heard[0]
	said.Text, said.Attachments = t.Event.Text, t.Event.Attachments
	question := agent.Turn{
		Sender: t.sender, ConversationID: t.Conversation.ID, MessageID: t.ownID(),
		History: t.thread.recent, Message: t.thread.message(said), Instructions: t.instructions(ctx),
	}
	tools, shown := t.tools(), t.startPreview(ctx)
	defer shown.stop()
	for failures, deadline := 1, (time.Time{}); ; failures++ {
		var text strings.Builder
		reply, err := t.all.config.Agents.Answer(ctx, t.workspace, t.agent.Name, question, func(piece string) {
			text.WriteString(piece)
			shown.text.Store(new(text.String()))
		}, tools...)
		if err == nil {
			message := &contract.Outgoing{Text: reply.Text}
			for _, file := range reply.Attachments {
				message.Attachments = append(message.Attachments, contract.Attachment{Name: file.Name, MediaType: file.MediaType, Data: file.Data})
			}
			return message, nil
		}
		// hostd's own load is no reason to apologise.
		if deadline.IsZero() || errors.Is(err, fault.Overloaded) {
			deadline = time.Now().Add(t.seconds("agent_retry_s"))
		}
		retry, wait := agent.Retryable(err)
		if wait = max(wait, agentBackoff.Delay(failures)); ctx.Err() == nil && (!retry || time.Now().Add(wait).After(deadline) && !errors.Is(err, fault.Overloaded)) {
			t.warn("the agent gave no answer", "agent", t.agent.Name, "conversation", t.Conversation.ID, "error", err)
			return &contract.Outgoing{Text: t.agent.ErrorReply}, nil
		}
		if err := sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// turnKey finds, in the context that an adapter is given, the turn that is calling it.
type turnKey struct{}

func (t *turn) instructions(ctx context.Context) string {
	if t.live.ContextProvider == nil {
		return ""
	}
	ctx = context.WithValue(ctx, turnKey{}, t)
	c, _ := consult(t.view, func() contract.AgentContext { // A panic is logged.
		return t.live.ContextProvider.Context(ctx, t.account, t.Event, t.agent.Name)
	})
	return strings.Join(slices.DeleteFunc([]string{c.SystemPrompt, c.Note, c.FormatSpec}, func(s string) bool { return s == "" }), "\n")
}

// tools returns those of the channel's tools that the account lists.
func (t *turn) tools() (offered []agent.Tool) {
	allowed := t.config.Strings("channel_tools")
	if t.live.Tools == nil || len(allowed) == 0 {
		return nil
	}
	all, _ := consult(t.view, func() []contract.Tool { return t.live.Tools.Tools(t.account) }) // A panic is logged.
	for _, tool := range all {
		if slices.Contains(allowed, tool.Name) {
			offered = append(offered, agent.Tool{
				Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema,
				Call: func(ctx context.Context, input jsontext.Value) (any, error) {
					return call(ctx, t.view, "tool", callTimeout, func(ctx context.Context) (any, error) { return tool.Call(ctx, t.Event, input) })
				},
			})
		}
	}
	return offered
}

// preview shows a chat that an agent is at work, and what it has written. The
// turn only waits for its agent meanwhile, and joins the preview before it goes on.
type preview struct {
	of    *turn
	text  atomic.Pointer[string]
	timer *time.Timer
	end   context.CancelFunc
	done  chan struct{}
	// interval is between two drafts, and 0 if the channel shows none.
	interval time.Duration
}

func (t *turn) startPreview(ctx context.Context) *preview {
	p := &preview{of: t}
	if t.can.Streaming && t.agent.Type == agent.TypeOpenAI && t.moderator() == nil && t.config.Bool("streaming_enabled") {
		p.interval, _ = consult(t.view, func() time.Duration { return max(t.live.Streaming.Interval(t.account), 10*time.Millisecond) })
	}
	if p.interval == 0 && !t.can.TypingIndicator {
		return p
	}
	began, delay := time.Now(), typingDelay
	if p.interval > 0 {
		delay = min(delay, p.interval)
	}
	ctx, p.end = context.WithCancel(ctx)
	p.done = make(chan struct{})
	p.timer = time.AfterFunc(delay, func() {
		defer close(p.done)
		p.show(ctx, began)
	})
	return p
}

func (p *preview) stop() {
	if p.timer != nil {
		if p.end(); !p.timer.Stop() {
			<-p.done
		}
	}
}

func (p *preview) show(ctx context.Context, drafted time.Time) {
	t := p.of
	types := t.can.TypingIndicator && t.proven(ctx, t.live.Prover, "typing_indicator")
	drafts := p.interval > 0 && t.proven(ctx, t.live.Prover, "streaming")
	var (
		typed time.Time
		shown *string
	)
	for types || drafts {
		if text := p.text.Load(); drafts && text != shown && strings.TrimSpace(*text) != "" && time.Since(drafted) >= p.interval {
			err := p.pass(ctx, *text)
			shown, drafted, drafts = text, time.Now(), err == nil
		} else if types && t.item.Progress.Draft == "" && time.Since(typed) >= typingPeriod {
			err := p.pass(ctx, "")
			typed, types = time.Now(), err == nil
		}
		pause := typingPeriod
		if drafts {
			pause = max(p.interval-time.Since(drafted), min(p.interval, minPollPeriod))
		}
		if sleep(ctx, pause) != nil {
			return
		}
	}
}

// pass takes a draft, or with no text the sign of typing, through the outbound stages.
func (p *preview) pass(ctx context.Context, text string) error {
	t := p.of
	x := &turn{Exchange: t.Exchange, view: t.run.view.Load(), run: t.run, item: t.item, thread: t.thread, outbound: outbound{chat: t.chat}}
	x.Preview, x.Message = true, &contract.Outgoing{Text: text}
	err := sending.Run(ctx, t.slots(), x)
	if t.typing = t.typing || x.typed; err != nil && ctx.Err() == nil && !errors.Is(err, contract.ErrStop) {
		t.warn("a preview failed", "error", err)
	}
	return err
}
