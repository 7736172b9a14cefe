package dingtalk

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
)

const (
	maxParameterBytes = 15000
	maxButtons        = 5
)

// message is one message in both of DingTalk's forms.
type message struct {
	// webhook is the body for a session webhook, or nil if those cannot carry it.
	webhook object
	// key and parameters are the API's msgKey and msgParam.
	key        string
	parameters object
}

// encode is for values made of strings and numbers, which always have a JSON form.
func encode(value any) string {
	encoded, _ := json.Marshal(value, contract.Lenient)
	return string(encoded)
}

// markup ends the lines of a paragraph with two spaces, without which DingTalk joins them.
func markup(text string) string {
	lines, fence := strings.Split(markdown.Safe(text), "\n"), ""
	for i, line := range lines[:len(lines)-1] {
		bare := strings.TrimLeft(line, "> ")
		switch info := strings.TrimLeft(bare, "`"); {
		case fence != "":
			if bare == fence {
				fence = ""
			}
		case len(bare)-len(info) >= 3 && !strings.Contains(info, "`"):
			fence = strings.TrimSuffix(bare, info)
		case line != "" && lines[i+1] != "":
			lines[i] += "  "
		}
	}
	return strings.Join(lines, "\n")
}

func length(text string) int { return len(encode(markup(text))) }

// preview is what the list of chats and a notification show of a message.
func preview(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(markdown.Plain(text)), "\n")
	return cmp.Or(fmt.Sprintf("%.60s", line), "…")
}

func formatted(text string) message {
	content := object{"title": preview(text), "text": cmp.Or(markup(text), "\u200B")}
	return message{webhook: object{"msgtype": "markdown", "markdown": content}, key: "sampleMarkdown", parameters: content}
}

func (adapter) Render(_ *contract.Account, card contract.Card) ([]byte, error) {
	if card.Title == "" && card.Text == "" || len(card.Buttons) > maxButtons || len(encode(actionCard(card).parameters)) > maxParameterBytes {
		return nil, contract.Invalid.New("a card on DingTalk needs a title or text, and has at most %d buttons and %d bytes", maxButtons, maxParameterBytes)
	}
	return json.Marshal(card, contract.Lenient)
}

func actionCard(card contract.Card) message {
	text := card.Text
	if card.Title != "" {
		text = "# " + markdown.Escape(card.Title) + "\n\n" + text
	}
	if len(card.Buttons) == 0 {
		return formatted(text)
	}
	title, text := preview(text), markup(text)
	m := message{key: fmt.Sprint("sampleActionCard", len(card.Buttons)), parameters: object{"title": title, "text": text}}
	var buttons []object
	for i, button := range card.Buttons {
		// Such a link has DingTalk's app send the value, as if the person had typed it.
		says := "dtmd://dingtalkclient/sendMessage?content=" + strings.ReplaceAll(url.QueryEscape(cmp.Or(button.Value, button.Label)), "+", "%20")
		link, labelKey, linkKey := cmp.Or(button.URL, says), fmt.Sprint("actionTitle", i+1), fmt.Sprint("actionURL", i+1)
		if len(card.Buttons) == 1 {
			m.key, labelKey, linkKey = "sampleActionCard", "singleTitle", "singleURL"
		}
		m.parameters[labelKey], m.parameters[linkKey] = button.Label, link
		buttons = append(buttons, object{"title": button.Label, "actionURL": link})
	}
	m.webhook = object{"msgtype": "actionCard", "actionCard": object{"title": title, "text": text, "btns": buttons}}
	return m
}

func (adapter) Context(_ context.Context, _ *contract.Account, event *contract.Event, _ string) contract.AgentContext {
	described := contract.AgentContext{
		SystemPrompt: "You are a bot on DingTalk.",
		FormatSpec:   "Write Markdown. Bold, italics, links, lists, quotes and code are shown; avoid tables, images and HTML.",
	}
	if event.Chat.Group {
		described.Note = "This is a group, and all its members read your reply."
	}
	return described
}
