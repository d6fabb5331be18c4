//! Chooses the space before each piece.

use super::body;
use crate::MAX_SOURCE;
use crate::syntax::pieces::{Bracket, Part, Piece};

/// One level of indentation.
pub const STEP: usize = 2;

/// A bracket that is open.
struct Frame {
    bracket: Bracket,
    /// The indent of its closing bracket.
    indent: usize,
    /// The indent of the line on which its current statement or argument began. None between two of them.
    item: Option<usize>,
    /// Where its first argument stands, if that is on the bracket's own line.
    first_item: Option<Columns>,
}

/// A column in the old text, and the one that it has become.
#[derive(Clone, Copy, Default)]
struct Columns {
    old: usize,
    new: usize,
}

#[derive(Default)]
struct Page {
    text: String,
    columns: Columns,
    /// The indent of the last line.
    indent: usize,
    frames: Vec<Frame>,
}

/// None if the result would be larger than a program can be.
pub fn lay_out(old: &str, pieces: &[Piece]) -> Option<String> {
    let mut page = Page::default();
    let mut previous: Option<&Piece> = None;
    for piece in pieces {
        let gap = &old[previous.map_or(0, |it| it.span.end)..piece.span.start];
        page.columns.old = column_after(page.columns.old, gap);
        if piece.starts_statement {
            page.end_item();
        }
        match previous {
            None => {}
            Some(previous) if gap.contains('\n') => page.break_line(previous, gap, piece),
            Some(previous) => page.continue_line(previous, gap, piece),
        }
        page.add(piece, &old[piece.span.clone()]);
        if page.text.len() >= MAX_SOURCE {
            return None;
        }
        previous = Some(piece);
    }
    if previous.is_some() {
        page.write("\n");
    }
    Some(page.text)
}

fn column_after(column: usize, text: &str) -> usize {
    match text.rsplit_once('\n') {
        Some((_, last)) => last.chars().count(),
        None => column + text.chars().count(),
    }
}

/// The space between two pieces on one line, which had `gap` between them.
fn space(before: Part, gap: &str, after: Part) -> &str {
    use Bracket::{Attached, Plain};
    match (before, after) {
        // Comments are often lined up.
        (_, Part::Comment) if !gap.is_empty() && gap.bytes().all(|byte| byte == b' ') => gap,
        (_, Part::Comment) => " ",
        (Part::Open(_), Part::Close(_)) | (Part::Open(Plain | Attached) | Part::Dot | Part::Negation, _) => "",
        (_, Part::Separator | Part::Colon | Part::Dot | Part::Open(Attached) | Part::Close(Plain | Attached)) => "",
        _ => " ",
    }
}

impl Page {
    fn write(&mut self, text: &str) {
        self.text += text;
        self.columns.new = column_after(self.columns.new, text);
    }

    /// The innermost open bracket. The file is a block whose statements are not indented.
    fn frame(&mut self) -> &mut Frame {
        if self.frames.is_empty() {
            self.frames.push(Frame { bracket: Bracket::Block, indent: 0, item: None, first_item: None });
        }
        let last = self.frames.len() - 1;
        &mut self.frames[last]
    }

    fn end_item(&mut self) {
        self.frame().item = None;
    }

    fn continue_line(&mut self, previous: &Piece, gap: &str, piece: &Piece) {
        self.write(space(previous.part, gap, piece.part));
        if matches!(previous.part, Part::Open(bracket) if bracket != Bracket::Block) && piece.part != Part::Comment {
            self.frame().first_item = Some(self.columns);
        }
    }

    fn break_line(&mut self, previous: &Piece, gap: &str, piece: &Piece) {
        let breaks = gap.matches('\n').count();
        let breaks = match (previous.part, piece.part) {
            (Part::Open(_), _) | (_, Part::Close(_)) => 1,
            _ => breaks.min(2),
        };
        let is_outermost = self.frames.len() <= 1;
        let old_column = self.columns.old;
        self.indent = match *self.frame() {
            Frame { indent, .. } if matches!(piece.part, Part::Close(_)) => indent,
            // The author has lined it up with the first argument.
            Frame { first_item: Some(first), .. } if first.old == old_column => first.new,
            Frame { item: Some(indent), .. } => indent + STEP,
            _ if is_outermost => 0,
            Frame { indent, .. } => indent + STEP,
        };
        self.write(&"\n".repeat(breaks));
        self.write(&" ".repeat(self.indent));
    }

    fn add(&mut self, piece: &Piece, text: &str) {
        self.columns.old = column_after(self.columns.old, text);
        let line_indent = self.indent;
        match piece.part {
            Part::Comment => return self.write(text.trim_end()),
            Part::Body | Part::Classes => self.write(&body::indented(text, line_indent)),
            _ => self.write(text),
        }
        let frame = self.frame();
        let is_in_block = frame.bracket == Bracket::Block;
        let item_indent = *frame.item.get_or_insert(line_indent);
        match piece.part {
            Part::Open(bracket) => {
                let indent = if bracket == Bracket::Block { item_indent } else { line_indent };
                self.frames.push(Frame { bracket, indent, item: None, first_item: None });
            }
            Part::Close(bracket) => {
                self.frames.pop();
                if bracket == Bracket::Block {
                    self.end_item();
                }
            }
            Part::Separator if text == ";" || !is_in_block => self.end_item(),
            // The body of `rules` or of `annotate` ends its statement.
            Part::Body if is_in_block => self.end_item(),
            _ => {}
        }
    }
}
