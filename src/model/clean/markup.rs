//! HTML tags and character references.
//!
//! A browser takes every "<" before a letter for a tag, and "&not" for "¬". So an HTML parser would eat
//! prose, and it is given only the references that a stricter grammar has found.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::LazyLock;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use regex::{Captures, Regex};

/// These elements can stand inside a word. Any other tag ends one.
const INLINE_ELEMENTS: &str =
    "a|abbr|b|big|del|em|font|i|ins|mark|s|small|span|strike|strong|sub|sup|tt|u|wbr";

/// The names with a colon are those that Word and Outlook write.
const OTHER_ELEMENTS: &str = "address|area|article|aside|audio|base|bd[io]|blockquote|body|br|button|\
    caption|center|cite|code|col|colgroup|dd|details|dfn|div|dl|dt|embed|fieldset|figcaption|figure|\
    footer|form|g|h[1-6]|head|header|hr|html|iframe|img|input|kbd|label|legend|li|link|main|map|meta|nav|\
    nobr|noscript|object|ol|option|p|param|path|picture|pre|q|samp|script|section|select|source|style|\
    summary|svg|table|tbody|td|textarea|tfoot|th|thead|time|title|tr|ul|var|video|xml|\
    (?:[movw]|st1):[a-z]+";

/// Any other attribute needs a value, or `<a lot worse than before>` would be a link.
const BARE_ATTRIBUTES: &str = "allowfullscreen|alt|async|autoplay|checked|controls|crossorigin|defer|\
    disabled|download|hidden|itemscope|noshade|nowrap|readonly|required|selected|data-[a-z0-9-]+";

static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let (space, value) = ("[[:space:]]", r#""[^"<]*"|'[^'<]*'|[^[:space:]"'<>]+"#);
    let attribute = format!("[a-z_][a-z0-9_:.-]*{space}*={space}*(?:{value})|{BARE_ATTRIBUTES}");
    let end = format!("(?:{space}+(?:{attribute}))*{space}*/?>");
    let kinds = [
        "<!--.*?-->".to_owned(),
        r"<!doctype [^<>]*>|<\?xml[^<>]*>|<!\[(?:if [^<>]*|endif)\]>".to_owned(),
        // A reader never sees the content of these two.
        format!("<script{end}.*?</script>|<style{end}.*?</style>"),
        format!("</?(?:{INLINE_ELEMENTS}|{OTHER_ELEMENTS}){end}"),
    ];
    Regex::new(&format!("(?is){}", kinds.join("|"))).expect("the pattern is valid")
});

/// Each time that a reference is escaped again, it gains an `amp;`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("&(?:amp;)*([a-zA-Z][a-zA-Z0-9]*;|#[0-9]+;|#[xX][0-9a-fA-F]+;)")
        .expect("the pattern is valid")
});

pub(super) fn without_tags(text: &str) -> Option<String> {
    if !(text.contains('<') && text.contains('>')) {
        return None;
    }
    let (mut visible, mut read) = (String::new(), 0);
    for tag in TAG.find_iter(text) {
        visible.push_str(&text[read..tag.start()]);
        if !is_inline(tag.as_str()) && visible.ends_with(|last| last != ' ') {
            visible.push(' ');
        }
        read = tag.end();
    }
    (read > 0).then(|| visible + &text[read..])
}

fn is_inline(tag: &str) -> bool {
    let mut parts = tag.trim_start_matches(['<', '/']).split([' ', '\t', '\r', '\n', '/', '>']);
    let name = parts.next().unwrap_or_default();
    INLINE_ELEMENTS.split('|').any(|inline| inline.eq_ignore_ascii_case(name))
}

pub(super) fn with_references_decoded(text: &str) -> Option<String> {
    if !(text.contains('&') && text.contains(';')) {
        return None;
    }
    let decoded = |found: &Captures| {
        let name = &found[1];
        // The parser also reads the "not" of "&nothing;", and then leaves the rest of that name.
        let decoded = decode(&format!("&{name}"));
        if decoded.len() > 1 && decoded.ends_with(';') { format!("&{name}") } else { decoded }
    };
    match REFERENCE.replace_all(text, decoded) {
        Cow::Owned(changed) => Some(changed),
        Cow::Borrowed(_) => None,
    }
}

fn decode(reference: &str) -> String {
    let mut decoded = Vec::new();
    let emitter = CallbackEmitter::new(|event: CallbackEvent, _: Span<()>| -> Option<Infallible> {
        if let CallbackEvent::String { value } = event {
            decoded.extend_from_slice(value);
        }
        None
    });
    let Ok(()) = Tokenizer::new_with_emitter(reference, emitter).finish();
    String::from_utf8_lossy(&decoded).into_owned()
}
