package wecom

import (
	"cmp"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
)

const (
	minFileBytes, maxFileBytes = 6, 20 << 20
	// maxVisualBytes is the limit for an image or a video. A larger one goes as a file.
	maxVisualBytes = 10 << 20

	maxButtons, maxButtonKeyBytes = 6, 1024
	// WeCom cuts a card's title and text off near these lengths.
	maxCardTitle, maxCardText = 26, 112
)

// message returns the members that say what a message is.
func message(kind string, content object) object { return object{"msgtype": kind, kind: content} }

// botMarkup also disarms a mention within code, which WeCom does not promise to ignore.
func botMarkup(text string) string {
	return cmp.Or(strings.ReplaceAll(markdown.Safe(text), "<@", "<\u200B@"), "\u200B")
}

// appDialect is the little Markdown that an app's messages have.
var appDialect = markdown.Dialect{
	Bold: [2]string{"**", "**"},
	Code: func(code string) string { return "`" + code + "`" },
	Link: func(label, url string) string { return "[" + label + "](" + strings.ReplaceAll(url, ")", "%29") + ")" },
}

// appText returns an app's message. Its Markdown has no escapes, so text that might pass
// for markup is sent as plain text, in which only a link's tag has to be disarmed.
func appText(text string) (kind, content string) {
	plain, marked := markdown.Plain(text), appDialect.Render(text)
	if marked != plain && !strings.ContainsAny(plain, "*`<[]#&") {
		return "markdown", marked
	}
	return "text", cmp.Or(strings.NewReplacer("<a", "<\u200Ba", "<A", "<\u200BA").Replace(plain), "\u200B")
}

// kindOf returns the type that a file is uploaded and sent as.
func kindOf(file contract.Attachment) string {
	switch {
	case len(file.Data) > maxVisualBytes:
	case file.MediaType == "image/jpeg", file.MediaType == "image/png":
		return "image"
	case file.MediaType == "video/mp4":
		return "video"
	}
	return "file"
}

// fileOrCard returns the message for a part that has no text. A file's Ref is its kind, a space and its media id.
func fileOrCard(part contract.Part) (object, error) {
	if part.File != nil {
		kind, id, _ := strings.Cut(part.File.Ref, " ")
		return message(kind, object{"media_id": id}), nil
	}
	card := object{"task_id": part.Key}
	if err := json.Unmarshal(part.Rich, &card); err != nil {
		return nil, contract.Permanent.New("the card is not WeCom's: %w", err)
	}
	return message("template_card", card), nil
}

func (adapter) Render(_ *contract.Account, card contract.Card) ([]byte, error) {
	unfit := contract.Invalid.New("a card on WeCom has a title or text, of at most %d and %d characters, and 1 to %d buttons without a URL",
		maxCardTitle, maxCardText, maxButtons)
	title, text := card.Title, markdown.Plain(card.Text)
	if title == "" && text == "" || utf8.RuneCountInString(title) > maxCardTitle || utf8.RuneCountInString(text) > maxCardText ||
		len(card.Buttons) == 0 || len(card.Buttons) > maxButtons {
		return nil, unfit
	}
	var buttons []object
	keys := map[string]bool{"": true}
	for _, button := range card.Buttons {
		key := cmp.Or(button.Value, button.Label)
		if button.URL != "" || keys[key] || len(key) > maxButtonKeyBytes {
			return nil, unfit
		}
		keys[key], buttons = true, append(buttons, object{"text": button.Label, "key": key})
	}
	return json.Marshal(object{
		"card_type": "button_interaction", "main_title": object{"title": title}, "sub_title_text": text, "button_list": buttons,
	}, contract.Lenient)
}

func (adapter) Context(_ context.Context, account *contract.Account, event *contract.Event, _ string) contract.AgentContext {
	described := contract.AgentContext{
		SystemPrompt: "You are a bot on WeCom, which is also called WeChat Work.",
		FormatSpec:   "Write Markdown. Bold, italics, links, lists, quotes, code and tables are shown; images and HTML are not.",
	}
	if isApp(account) {
		described.FormatSpec = "Write short Markdown. Only bold, links, lists and inline code are shown."
	}
	if event.Chat.Group {
		described.Note = "This is a group, and all its members read your reply."
	}
	return described
}
