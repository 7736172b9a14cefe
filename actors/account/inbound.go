package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hostd/hostd/actors/agent"
	"github.com/hostd/hostd/actors/channel/pipeline"
	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
	"github.com/hostd/hostd/internal/fault"
)

// inbound is the stages that run from the stored copy of an event.
var inbound = pipeline.Bind(contract.InboundPipeline, "media-fetch", "reply", pipeline.Steps[*turn]{
	"media-fetch":             (*turn).fetchMedia,
	"status-route":            (*turn).routeStatus,
	"identity-resolve":        (*turn).resolveIdentity,
	"service-account-resolve": (*turn).resolveSender,
	"security":                (*turn).secure,
	"command-check":           (*turn).checkCommand,
	"session-resolve":         (*turn).resolveSession,
	"route":                   (*turn).route,
	"agent-run-enqueue":       (*turn).engage,
	"reply":                   func(t *turn, _ context.Context) error { t.processed(); return nil },
})

// identityCapability is what an [contract.IdentityResolver] must prove.
const identityCapability = "identity"

// commands are those that the host answers itself.
var commands = []contract.Command{
	{Name: "help", Description: "List the commands"},
	{Name: "new", Description: "Start afresh, without the earlier messages"},
	{Name: "whoami", Description: "Show your id and this chat's"},
}

func (t *turn) resolveIdentity(ctx context.Context) error {
	given, err := t.identityOf(t.item.Event.Sender.ID)
	if err != nil {
		return err
	}
	found, err := t.identify(ctx, t.Event.Sender, given)
	if found.ID != "" {
		t.Identity = found
	}
	return err
}

// identify prefers the identity that an operator gave to the one that the channel finds.
func (v *view) identify(ctx context.Context, sender contract.Sender, given string) (contract.Identity, error) {
	if given != "" {
		return contract.Identity{ID: given, Confidence: 1}, nil
	}
	resolver := v.live.IdentityResolver
	if resolver == nil || !v.proven(ctx, resolver, identityCapability) {
		return contract.Identity{}, nil
	}
	found, err := call(ctx, v, "resolve", callTimeout, func(ctx context.Context) (contract.Identity, error) {
		return resolver.Resolve(ctx, v.account, sender)
	})
	if err != nil || found.Confidence < v.config.Float("identity_confidence_threshold") {
		return contract.Identity{}, err
	}
	return found, nil
}

// resolveSender fixes in whose name tools will act, from the stored event, which no slot can have changed.
func (t *turn) resolveSender(context.Context) error {
	from := t.item.Event.Sender
	t.sender = agent.Sender{ChannelType: t.channelType, AccountID: t.id, ID: from.ID, Name: from.Name}
	return t.stuck
}

func (t *turn) secure(ctx context.Context) error {
	event := t.item.Event
	if err := t.judge(t.mayAnswer(event.Chat, event.Sender)); err != nil {
		return err
	}
	if err := t.thread.spend(event.Sender.Bot, t.config, time.Now()); err != nil {
		return err
	}
	return t.review(ctx, t.Event.Text, false)
}

func (t *turn) checkCommand(context.Context) error {
	if !t.can.Command || t.Message != nil {
		return nil
	}
	name, err := consult(t.view, func() string {
		if name, is := t.live.Command.Parse(t.account, t.Event); is {
			return name
		}
		return ""
	})
	var text strings.Builder
	switch name {
	case "help":
		for _, c := range commands {
			fmt.Fprintf(&text, "- /%s: %s\n", c.Name, c.Description)
		}
	case "new":
		t.fresh = true
		text.WriteString("Let us start afresh.")
	case "whoami":
		fmt.Fprintf(&text, "You are %s, and this chat is %s.", markdown.Escape(t.Event.Sender.ID), markdown.Escape(t.Event.Chat.ID))
	default:
		return err
	}
	t.Message = &contract.Outgoing{Text: text.String()}
	return nil
}

// resolveSession is where a message becomes a part of its conversation. It stops there while a person has taken over.
func (t *turn) resolveSession(context.Context) error {
	mention, err := t.mention(t.Event)
	if err != nil {
		return err
	}
	if t.Event.Text = cmp.Or(mention.Text, t.Event.Text); t.can.AgentCollaboration && slices.Contains(t.config.Strings("mentionable_agents"), mention.Agent) {
		t.called = mention.Agent
	}
	if err := t.join(t.item.Event.Chat, t.item.Event.Sender); err != nil {
		return err
	}
	t.heard = []contract.Entry{{
		ID: t.item.Event.ID, Role: agent.RoleUser, Sender: cmp.Or(t.sender.Name, t.sender.ID),
		Text: clipBytes(t.Event.Text), Attachments: listed(t.Event.Attachments), At: t.item.sequence.Time(),
	}}
	if t.Conversation.Paused {
		t.Message, t.fresh = nil, false
		return contract.ErrStop
	}
	return nil
}

// clipBytes keeps text that a slot has lengthened within what a row holds.
func clipBytes(text string) string {
	if len(text) <= maxMessageBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessageBytes], "")
}

func (t *turn) route(ctx context.Context) (err error) {
	if t.Agent = cmp.Or(t.Agent, t.called); t.Agent != "" || t.Message != nil {
		return nil
	}
	if t.Agent, err = t.all.match(ctx, t.workspace, &t.Exchange); err == nil && t.Agent == "" {
		return fault.NotFound.New("no route matches the message; add one with `hostd channel routes set`")
	}
	return t.setback(err)
}

// engage finds the agent. It runs once the pipeline has ended, so that no acknowledgement waits for it.
func (t *turn) engage(ctx context.Context) (err error) {
	if t.Message != nil {
		return nil
	}
	if t.agent, err = t.all.config.Agents.Get(ctx, t.workspace, t.Agent); errors.Is(err, fault.NotFound) {
		t.warn("a route leads to an agent that is gone", "agent", t.Agent)
		t.Message = &contract.Outgoing{Text: agent.DefaultErrorReply}
		return nil
	} else if err != nil {
		return t.setback(err)
	}
	return t.recall(t.agent.HistoryLimit)
}
