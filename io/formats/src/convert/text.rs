//! The quoting of text in each format.

/// What must be undone to get a value's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quoting {
    None,
    /// A CSV cell without quotes, which may have an apostrophe to keep it from being a formula.
    Cell,
    /// A cell in quotes, which also has its own quotes doubled.
    Csv,
    /// JSON's backslashes.
    Json,
}

impl Quoting {
    #[inline]
    pub fn changes(self, bytes: &[u8]) -> bool {
        match self {
            Self::None => false,
            Self::Cell => bytes.starts_with(b"'"),
            Self::Csv => bytes.starts_with(b"'") || bytes.contains(&b'"'),
            Self::Json => true,
        }
    }
}

/// The start of some text, fit for a message.
pub fn excerpt(bytes: &[u8]) -> String {
    const LONGEST: usize = 60;
    let text = String::from_utf8_lossy(bytes);
    let shown =
        text.chars().take(LONGEST).flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] });
    shown.chain(text.chars().nth(LONGEST).map(|_| '…')).collect()
}

/// Whether a spreadsheet would run this text, once any apostrophes in front were gone. Such text is written with one
/// apostrophe more, and read with one less.
#[inline]
pub fn is_formula(text: &[u8]) -> bool {
    matches!(text.iter().find(|&&byte| byte != b'\''), Some(b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r'))
}

/// Appends the text without its quoting. None for half a surrogate pair.
pub fn unquote(text: &str, quoting: Quoting, plain: &mut String) -> Option<()> {
    let unguarded = || text.strip_prefix('\'').filter(|rest| is_formula(rest.as_bytes())).unwrap_or(text);
    match quoting {
        Quoting::None => plain.push_str(text),
        Quoting::Cell => plain.push_str(unguarded()),
        Quoting::Csv => plain.extend(unguarded().split("\"\"").flat_map(|part| ["\"", part]).skip(1)),
        Quoting::Json => return unescape(text, plain),
    }
    Some(())
}

fn unescape(mut text: &str, plain: &mut String) -> Option<()> {
    while let Some((before, escape)) = text.split_once('\\') {
        plain.push_str(before);
        let unit = |at: usize| u16::from_str_radix(escape.get(at..at + 4)?, 16).ok();
        let (c, size) = match escape.bytes().next()? {
            b'b' => ('\u{8}', 1),
            b'f' => ('\u{c}', 1),
            b'n' => ('\n', 1),
            b'r' => ('\r', 1),
            b't' => ('\t', 1),
            b'u' => {
                let second = unit(7).filter(|_| escape.get(5..7) == Some("\\u"));
                let c = char::decode_utf16([unit(1)?].into_iter().chain(second)).next()?.ok()?;
                (c, 6 * c.len_utf16() - 1)
            }
            other => (char::from(other), 1),
        };
        plain.push(c);
        text = escape.get(size..)?;
    }
    plain.push_str(text);
    Some(())
}
