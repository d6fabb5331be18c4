//! Writes tuples whose fields have the same BSON types each time. All but their values is then known in advance.

use super::{TS, tag};
use crate::Schema;
use std::ops::Range;

/// Copying a piece of a fixed size costs less than a call. What lies past the end of its contents is written over next.
const PIECE: usize = 32;
/// How many bytes more than it needs a buffer is given when it lacks room.
const SPARE: usize = 512;

/// The bytes of a tuple, with its values left blank.
pub struct Form {
    blanks: Vec<Blank>,
    /// The size of a tuple without its texts.
    size: usize,
}

/// Some bytes, and the value that follows them.
struct Blank {
    before: [u8; PIECE],
    size: u8,
    field: usize,
    /// The bytes of its word that are kept. None for text.
    width: Option<u8>,
}

/// Says where a value lies in some text that is shorter than 4 GiB.
#[inline(always)]
pub fn text_word(span: Range<usize>) -> u64 {
    (span.start as u64) << 32 | span.len() as u64
}

impl Form {
    /// `tags` has the BSON type of each field, `ts` first: a number, a time, a bool, text or null.
    pub fn new(schema: &Schema, tags: &[u8]) -> Self {
        let mut form = Self { blanks: Vec::new(), size: TS.end + 1 };
        for (field, (name, &tag)) in schema.names().zip(tags).enumerate().skip(1) {
            let head = [&[tag], name.as_bytes(), &[0]].concat();
            for piece in head.chunks(PIECE) {
                let before = std::array::from_fn(|at| piece.get(at).copied().unwrap_or(0));
                form.blanks.push(Blank { before, size: piece.len() as u8, field, width: Some(0) });
            }
            let width = match tag {
                tag::STRING => None,
                tag::NULL => Some(0),
                tag::BOOL => Some(1),
                _ => Some(8),
            };
            form.blanks.last_mut().into_iter().for_each(|blank| blank.width = width);
            form.size += head.len() + width.map_or(5, usize::from);
        }
        form
    }
}

/// Appends tuples of one form to a batch.
pub struct FormWriter<'a> {
    form: &'a Form,
    /// It has room past `end`, which is cut off when the writer is dropped.
    buffer: &'a mut Vec<u8>,
    end: usize,
    count: &'a mut usize,
}

impl<'a> FormWriter<'a> {
    #[inline]
    pub(super) fn new(form: &'a Form, buffer: &'a mut Vec<u8>, count: &'a mut usize) -> Self {
        Self { form, end: buffer.len(), buffer, count }
    }

    /// The bytes of the batch so far.
    #[inline]
    pub fn size(&self) -> usize {
        self.end
    }

    /// Appends a tuple. `words` has the bits of each field, `ts` first, or the [`text_word`] of some UTF-8 in `text`. All those
    /// texts together are at most `text_size` long.
    #[inline(always)]
    pub fn write(&mut self, words: &[u64], text: &[u8], text_size: usize) {
        let needed = self.end + self.form.size + text_size + 2 * PIECE;
        if self.buffer.len() < needed {
            self.buffer.resize(needed + SPARE, 0);
        }
        self.end += fill_in(&self.form.blanks, &mut self.buffer[self.end..], words, text);
        *self.count += 1;
    }
}

impl Drop for FormWriter<'_> {
    #[inline]
    fn drop(&mut self) {
        self.buffer.truncate(self.end);
    }
}

/// Gives the size of the tuple.
#[inline(always)]
fn fill_in(blanks: &[Blank], room: &mut [u8], words: &[u64], text: &[u8]) -> usize {
    const SHORT: usize = 16;
    let mut at = TS.end;
    for blank in blanks {
        let (place, word) = (&mut room[at..at + 2 * PIECE], words[blank.field]);
        let size = usize::from(blank.size).min(PIECE);
        place[..PIECE].copy_from_slice(&blank.before);
        let value = &mut place[size..size + PIECE];
        at += size;
        if let Some(width) = blank.width {
            value[..8].copy_from_slice(&word.to_le_bytes());
            at += usize::from(width);
            continue;
        }
        let (start, length) = ((word >> 32) as usize, word as u32 as usize);
        value[..4].copy_from_slice(&(length as u32 + 1).to_le_bytes());
        match text.get(start..start + SHORT) {
            Some(piece) if length <= SHORT => value[4..4 + SHORT].copy_from_slice(piece),
            _ => room[at + 4..at + 4 + length].copy_from_slice(&text[start..start + length]),
        }
        room[at + 4 + length] = 0;
        at += length + 5;
    }
    room[at] = 0;
    let start = u64::from_le_bytes([0, 0, 0, 0, tag::DATETIME, b't', b's', 0]) | (at as u64 + 1);
    room[..TS.start].copy_from_slice(&start.to_le_bytes());
    room[TS].copy_from_slice(&words[0].to_le_bytes());
    at + 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuple::{Batch, Cell};
    use crate::{Field, Type};

    #[test]
    fn gives_the_bytes_of_a_writer() {
        const KINDS: [(u8, Type, usize); 4] = [
            (tag::STRING, Type::String, 0),
            (tag::NULL, Type::Int, 0),
            (tag::BOOL, Type::Bool, 1),
            (tag::INT64, Type::Int, 8),
        ];
        let text: Vec<u8> = (b'A'..=b'z').collect();
        for seed in 0..300 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let kinds: Vec<_> = (0..random.usize(..5)).map(|_| KINDS[random.usize(..KINDS.len())]).collect();
            let field = |(letter, kind): (char, &(_, Type, _))| {
                Field::new(letter.to_string().repeat(random.usize(1..70)), kind.1)
            };
            let schema = Schema::new(('a'..).zip(&kinds).map(field)).unwrap();
            let tags: Vec<u8> = [tag::DATETIME].into_iter().chain(kinds.iter().map(|kind| kind.0)).collect();
            let (form, mut plain, mut quick) = (Form::new(&schema, &tags), Batch::default(), Batch::default());
            for _ in 0..3 {
                let mut form_writer = quick.write_form(&form);
                for ts in 0..random.i64(0..20) {
                    let (mut writer, mut words, mut text_size) = (plain.write(&schema, ts), vec![ts as u64], 0);
                    for &(tag, _, width) in &kinds {
                        let (word, start) = (random.u64(..), random.usize(..=text.len()));
                        let span = start..text.len().min(start + random.usize(..40));
                        if tag == tag::STRING {
                            writer.utf8(&text[span.clone()]);
                            text_size += span.len();
                            words.push(text_word(span));
                        } else {
                            writer.cell(Cell { tag, payload: &word.to_le_bytes()[..width] });
                            words.push(word);
                        }
                    }
                    form_writer.write(&words, &text, text_size);
                }
            }
            assert_eq!(quick, plain, "seed {seed}");
        }
    }
}
