//! The headers at the top of a mail.
//!
//! A review can also open with "Date:" or "Received:", so lines of that form are headers only if one of
//! them has what no review has.

use std::sync::LazyLock;

use regex::Regex;

/// These hold addresses, or message ids, which have the same form.
const ADDRESS_FIELDS: &str = "from to cc bcc sender reply-to return-path delivered-to message-id";

const OTHER_FIELDS: &str = "date sent importance priority precedence references in-reply-to \
    mime-version user-agent accept-language authentication-results received-spf \
    newsgroups organization lines distribution followup-to";

const FIELD_PREFIXES: &str = "x- content- list- thread- resent- dkim- arc- nntp-";

/// Bare addresses, or ones with a name before or after them, as in `Lee, Ann <ann@example.com>`.
static ADDRESS_LIST: LazyLock<Regex> = LazyLock::new(|| {
    let address = r"[^ <>@,;]+@[^ <>@,;]+";
    let list = format!(r"^(?:(?:[^<>@]*<{address}>|{address}(?: \([^()]*\))?)[,;]? *)+$");
    Regex::new(&list).expect("the pattern is valid")
});

struct Field<'a> {
    /// It is in lower case.
    name: String,
    /// What follows the colon, with any indented lines below it.
    value: &'a str,
    whole: &'a str,
}

impl<'a> Field<'a> {
    /// Reads `Name: value` from the start of `text`.
    fn read(text: &'a str) -> Option<Self> {
        let colon = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '-')?;
        if colon == 0 || !text[colon..].starts_with(':') {
            return None;
        }
        let mut lines = text.split_inclusive('\n');
        let first = lines.next()?.len();
        let folded = lines.take_while(|it| it.starts_with([' ', '\t']) && !it.trim().is_empty());
        let whole = &text[..first + folded.map(str::len).sum::<usize>()];
        Some(Self { name: text[..colon].to_ascii_lowercase(), value: &whole[colon + 1..], whole })
    }

    fn is_among(&self, names: &str) -> bool {
        names.split(' ').any(|name| name == self.name)
    }

    fn proves_a_mail(&self) -> bool {
        self.is_among("mime-version content-transfer-encoding")
            || self.is_among(ADDRESS_FIELDS) && ADDRESS_LIST.is_match(self.value.trim())
    }

    /// A form that was sent by mail has fields of its own, such as "Check-in:", and those are read.
    fn is_header(&self) -> bool {
        let is_trace = || ["from ", "by ", "("].iter().any(|it| self.value.trim().starts_with(it));
        self.is_among(ADDRESS_FIELDS)
            || self.is_among(OTHER_FIELDS)
            || self.name == "received" && is_trace()
            || FIELD_PREFIXES.split(' ').any(|prefix| self.name.starts_with(prefix))
    }
}

pub(super) fn without_headers(text: &str) -> Option<String> {
    let (mut fields, mut body) = (Vec::new(), text);
    while let Some(field) = Field::read(body) {
        body = &body[field.whole.len()..];
        fields.push(field);
    }
    // A mail that is copied out of Outlook has names where the addresses were.
    let has = |name| fields.iter().any(|field| field.name == name);
    if !(has("from") && has("subject") || fields.iter().any(Field::proves_a_mail)) {
        return None;
    }
    let kept = fields.iter().filter(|field| !field.is_header());
    let kept = kept.map(|it| if it.name == "subject" { it.value } else { it.whole });
    // A text that is nothing but headers has nothing else to be judged by.
    Some(String::from_iter(kept.chain([body]))).filter(|rest| !rest.trim().is_empty())
}
