package feishu

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
)

// maxContentBytes leaves room for the rest of a request, which may have 30 KB.
const maxContentBytes = 28000

// atTag is left only in code, where Feishu does not promise to ignore it.
var atTag = regexp.MustCompile(`(?i)<(at\s)`)

func markup(text string) string { return atTag.ReplaceAllString(markdown.Safe(text), "<\u200B$1") }

// encode is for values made of strings, booleans, lists and objects, which always have a JSON form.
func encode(value any) string {
	encoded, _ := json.Marshal(value, contract.Lenient)
	return string(encoded)
}

// message returns a request's body. Its content is JSON within a JSON string.
func message(messageType string, content object) object {
	return object{"msg_type": messageType, "content": encode(content)}
}

func length(text string) int { return len(encode(encode(markup(text)))) }

func richText(text string) object {
	return message("post", object{"zh_cn": object{"content": [][]object{{{"tag": "md", "text": cmp.Or(markup(text), "\u200B")}}}}})
}

// pressValue comes back with the press of a button, which does not say what kind of chat it was in.
type pressValue struct {
	Text   string `json:"text"`
	Group  bool   `json:"group,omitzero"`
	Thread string `json:"thread,omitzero"`
}

// Render only checks the card: its buttons depend on the chat, which Send knows.
func (adapter) Render(_ *contract.Account, card contract.Card) ([]byte, error) {
	if card.Title == "" && card.Text == "" || len(encode(interactive(card, contract.Chat{}))) > maxContentBytes {
		return nil, contract.Invalid.New("a card on Feishu needs a title or text, and has at most %d bytes", maxContentBytes)
	}
	return json.Marshal(card, contract.Lenient)
}

func interactive(card contract.Card, chat contract.Chat) object {
	plain := func(text string) object { return object{"tag": "plain_text", "content": text} }
	elements := []object{{"tag": "markdown", "content": markup(card.Text)}}
	for _, button := range card.Buttons {
		behavior := object{"type": "open_url", "default_url": button.URL}
		if button.URL == "" {
			behavior = object{"type": "callback", "value": pressValue{cmp.Or(button.Value, button.Label), chat.Group, chat.Thread}}
		}
		elements = append(elements, object{"tag": "button", "text": plain(button.Label), "behaviors": []object{behavior}})
	}
	content := object{"schema": "2.0", "body": object{"elements": elements}, "config": object{
		"update_multi":   true, // Only such a card can be changed.
		"enable_forward": !slices.ContainsFunc(card.Buttons, func(b contract.Button) bool { return b.URL == "" }),
	}}
	if card.Title != "" {
		content["header"] = object{"title": plain(card.Title)}
	}
	return message("interactive", content)
}

func (adapter) Context(_ context.Context, _ *contract.Account, event *contract.Event, _ string) contract.AgentContext {
	described := contract.AgentContext{
		SystemPrompt: "You are a bot on Feishu, which is also called Lark.",
		FormatSpec:   "Write Markdown. Bold, italics, links, lists, quotes, code and tables are shown; images and HTML are not.",
	}
	if event.Chat.Group {
		described.Note = "This is a group, and all its members read your reply."
	}
	return described
}
