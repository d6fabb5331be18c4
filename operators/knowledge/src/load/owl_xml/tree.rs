//! Reads an XML document as trees of elements, one child of the root at a time.

use super::{OWL, SyntaxError};
use quick_xml::NsReader;
use quick_xml::escape::{resolve_predefined_entity, unescape_with};
use quick_xml::events::{BytesStart, Event};
use quick_xml::name::{Namespace, ResolveResult};
use std::collections::HashMap;

/// Both this reader and the translation recurse.
const MAX_DEPTH: usize = 64;
/// The most bytes that the entities of a document stand for, in all their uses.
const MAX_EXPANSION: usize = 64 << 20;

pub struct Element {
    /// Its local name if it is of OWL's namespace, and otherwise its name in angle brackets.
    pub name: String,
    /// Where it starts in the document.
    pub offset: usize,
    attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError { message: message.into(), offset: self.offset }
    }
}

pub struct Document<'a> {
    reader: NsReader<&'a [u8]>,
    entities: HashMap<String, String>,
    expanded: usize,
}

impl<'a> Document<'a> {
    /// Gives the document and its root, without the root's children.
    pub fn open(text: &'a str) -> Result<(Self, Element), SyntaxError> {
        let mut reader = NsReader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let mut document = Self { reader, entities: HashMap::new(), expanded: 0 };
        let root = document.next_start(&mut String::new())?.ok_or_else(|| document.error("it has no element"))?;
        Ok((document, root))
    }

    /// The root's next child, whole.
    pub fn next_child(&mut self) -> Result<Option<Element>, SyntaxError> {
        self.next_start(&mut String::new())?.map(|child| self.complete(child, 1)).transpose()
    }

    fn complete(&mut self, mut element: Element, depth: usize) -> Result<Element, SyntaxError> {
        if depth > MAX_DEPTH {
            return Err(element.error(format!("elements are nested more than {MAX_DEPTH} deep")));
        }
        while let Some(child) = self.next_start(&mut element.text)? {
            element.children.push(self.complete(child, depth + 1)?);
        }
        Ok(element)
    }

    /// Reads up to the next start of an element, and adds what it passes to `text`. None at the end of the open element.
    fn next_start(&mut self, text: &mut String) -> Result<Option<Element>, SyntaxError> {
        loop {
            let offset = self.reader.buffer_position() as usize;
            match self.reader.read_event().map_err(|error| self.error(error))? {
                Event::Start(start) => return self.element(&start, offset).map(Some),
                Event::End(_) => return Ok(None),
                Event::Eof => return Err(self.error("the file ends before its elements do")),
                Event::Text(raw) => *text += &self.unescape(&raw)?,
                Event::CData(raw) => *text += &String::from_utf8_lossy(&raw),
                Event::DocType(raw) => self.declare_entities(&String::from_utf8_lossy(&raw))?,
                _ => {}
            }
        }
    }

    fn element(&mut self, start: &BytesStart<'_>, offset: usize) -> Result<Element, SyntaxError> {
        let name = match self.reader.resolve_element(start.name()) {
            (ResolveResult::Bound(Namespace(namespace)), local) if namespace == OWL.as_bytes() => {
                String::from_utf8_lossy(local.as_ref()).into_owned()
            }
            _ => format!("<{}>", String::from_utf8_lossy(start.name().as_ref())),
        };
        let mut attributes = Vec::new();
        for attribute in start.attributes() {
            let attribute = attribute.map_err(|error| self.error(error))?;
            attributes.push((String::from_utf8_lossy(attribute.key.as_ref()).into(), self.unescape(&attribute.value)?));
        }
        Ok(Element { name, offset, attributes, text: String::new(), children: Vec::new() })
    }

    /// Takes each `<!ENTITY name "text">`, with which older versions of Protégé abbreviate namespaces. It reads no other file.
    fn declare_entities(&mut self, doctype: &str) -> Result<(), SyntaxError> {
        for declaration in doctype.split("<!ENTITY").skip(1) {
            let Some((name, rest)) = declaration.trim_start().split_once(char::is_whitespace) else { continue };
            let rest = rest.trim_start();
            let quoted = ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
            if let Some((value, _)) = quoted {
                let value = self.unescape(value.as_bytes())?;
                self.entities.insert(name.into(), value);
            }
        }
        Ok(())
    }

    fn unescape(&mut self, raw: &[u8]) -> Result<String, SyntaxError> {
        // XML reads every line end as a line feed.
        let raw = String::from_utf8_lossy(raw).replace("\r\n", "\n");
        let Self { entities, expanded, .. } = self;
        let resolve = |name: &str| {
            let value = resolve_predefined_entity(name).or_else(|| entities.get(name).map(String::as_str))?;
            *expanded += value.len();
            (*expanded <= MAX_EXPANSION).then_some(value)
        };
        match unescape_with(&raw, resolve) {
            Ok(text) => Ok(text.into_owned()),
            Err(_) if self.expanded > MAX_EXPANSION => {
                Err(self.error(format_args!("its entities stand for more than {} MiB", MAX_EXPANSION >> 20)))
            }
            Err(error) => Err(self.error(error)),
        }
    }

    fn error(&self, cause: impl std::fmt::Display) -> SyntaxError {
        SyntaxError { message: cause.to_string(), offset: (self.reader.buffer_position() as usize).saturating_sub(1) }
    }
}
