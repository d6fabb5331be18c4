//! Checks JSON and finds its members in one pass, building no values. The tests hold it to `serde_json`.

use dsm_runtime::tuple::MAX_DEPTH;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Kind {
    #[default]
    Absent,
    Null,
    True,
    False,
    Number,
    /// A string; its span leaves out the quotes.
    Text,
    /// A string with a backslash in it.
    Escaped,
    /// `NaN` or an infinity, as Python and C write them.
    Word,
    Object,
    Array,
}

/// A value, and where it lies.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Token {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
}

impl Token {
    #[inline]
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

/// Its methods give none at a fault, and leave `at` there.
pub(super) struct Scanner<'a> {
    bytes: &'a [u8],
    pub at: usize,
    pub saw_line_end: bool,
    pub too_deep: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, saw_line_end: false, too_deep: false }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                byte @ 33.. => return Some(byte),
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.saw_line_end = true,
                byte => return Some(byte),
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Scans an object, and calls `member` with each key and value.
    #[inline(always)]
    pub fn object(&mut self, depth: usize, mut member: impl FnMut(Token, Token)) -> Option<()> {
        self.expect(b'{')?;
        if self.expect(b'}').is_some() {
            return Some(());
        }
        loop {
            self.expect(b'"')?;
            let key = self.string()?;
            self.expect(b':')?;
            member(key, self.value(depth)?);
            if self.expect(b',').is_none() {
                return self.expect(b'}');
            }
        }
    }

    pub fn array(&mut self, depth: usize, mut item: impl FnMut(Token)) -> Option<()> {
        self.expect(b'[')?;
        if self.expect(b']').is_some() {
            return Some(());
        }
        loop {
            item(self.value(depth)?);
            if self.expect(b',').is_none() {
                return self.expect(b']');
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Option<Token> {
        let first = self.peek()?;
        let start = self.at as u32;
        let kind = match first {
            b'"' => {
                self.at += 1;
                return self.string();
            }
            b'0'..=b'9' => self.number()?,
            _ => self.other(first, depth)?,
        };
        Some(Token { kind, start, end: self.at as u32 })
    }

    fn other(&mut self, first: u8, depth: usize) -> Option<Kind> {
        let (word, kind) = match first {
            b'{' | b'[' if depth >= MAX_DEPTH => {
                self.too_deep = true;
                return None;
            }
            b'{' => return self.object(depth + 1, |_, _| {}).map(|()| Kind::Object),
            b'[' => return self.array(depth + 1, |_| {}).map(|()| Kind::Array),
            b'-' if !self.bytes.get(self.at + 1).is_some_and(u8::is_ascii_alphabetic) => {
                self.at += 1;
                return self.number();
            }
            b't' => ("true", Kind::True),
            b'f' => ("false", Kind::False),
            b'n' if self.bytes.get(self.at + 1) == Some(&b'u') => ("null", Kind::Null),
            _ => return self.word(),
        };
        self.bytes[self.at..].starts_with(word.as_bytes()).then(|| self.at += word.len()).map(|()| kind)
    }

    /// Scans `nan` or an infinity, in any letter case.
    #[cold]
    pub fn word(&mut self) -> Option<Kind> {
        let start = self.at + usize::from(self.bytes[self.at] == b'-');
        let is_here = |word: &&str| {
            self.bytes.get(start..start + word.len()).is_some_and(|found| found.eq_ignore_ascii_case(word.as_bytes()))
        };
        self.at = start + ["nan", "infinity", "inf"].into_iter().find(is_here)?.len();
        Some(Kind::Word)
    }

    #[inline(always)]
    fn skip(&mut self, accepts: impl Fn(u8) -> bool) -> bool {
        let found = self.bytes.get(self.at).is_some_and(|&byte| accepts(byte));
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let count = self.bytes[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<Kind> {
        if !self.skip(|byte| byte == b'0') {
            self.digits()?;
        }
        if self.skip(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.skip(|byte| byte | 0x20 == b'e') {
            self.skip(|byte| byte == b'+' || byte == b'-');
            self.digits()?;
        }
        Some(Kind::Number)
    }

    /// Scans a string from after its opening quote.
    #[inline(always)]
    fn string(&mut self) -> Option<Token> {
        let start = self.at as u32;
        let mut kind = Kind::Text;
        loop {
            self.at += plain_run(&self.bytes[self.at..]);
            match *self.bytes.get(self.at)? {
                b'"' => {
                    self.at += 1;
                    return Some(Token { kind, start, end: self.at as u32 - 1 });
                }
                b'\\' => {
                    kind = Kind::Escaped;
                    self.escape()?;
                }
                _ => return None,
            }
        }
    }

    fn escape(&mut self) -> Option<()> {
        self.at += match self.bytes.get(self.at + 1)? {
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => 2,
            b'u' if self.bytes.get(self.at + 2..self.at + 6)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
        Some(())
    }
}

/// How many bytes come before the first quote, backslash or control character. It tests eight at a time.
#[inline(always)]
pub(crate) fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Subtraction borrows only upwards, so the lowest byte that is flagged is a true match.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let flags =
            below(word, 0x20) | below(word ^ (ONES * u64::from(b'"')), 1) | below(word ^ (ONES * u64::from(b'\\')), 1);
        if flags != 0 {
            return index * 8 + flags.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| byte >= 0x20 && byte != b'"' && byte != b'\\').count()
}
